#include "model_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <tuple>
#include <vector>

#include "output_file.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

/// The whole series of a name such as "model-00002-of-00004.gguf", or else just that name.
std::vector<fs::path> shards_of(const std::string& path) {
  constexpr std::string_view shape = "00002-of-00004.gguf";
  constexpr std::size_t digits = 5;
  std::vector<fs::path> shards{path};
  if (path.size() < shape.size()) return shards;
  const std::size_t number_at = path.size() - shape.size();
  if (path.compare(number_at + digits, 4, "-of-") != 0) return shards;

  int count = 0;
  std::from_chars(&path[number_at + digits + 4], path.data() + path.size(), count);
  for (int index = 1; index <= count && index < 100'000; ++index) {
    const std::string number = std::to_string(100'000 + index).substr(1);
    shards.emplace_back(std::string(path).replace(number_at, digits, number));
  }
  return shards;
}

/// A folder's files include those one level down, where some models keep their templates or their pooling.
std::vector<fs::path> files_of(const std::string& model) {
  std::error_code failure;
  if (!fs::is_directory(model, failure)) return shards_of(model);
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(model, fs::directory_options::skip_permission_denied, failure), end;
       !failure && entry != end; entry.increment(failure)) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    files.push_back(entry->path());
  }
  return files;
}

struct watched_file {
  std::string path;
  struct stat original;
  std::string message;

  /// A file that was only removed or moved is still mapped, and whole.
  bool has_changed() const {
    const auto version = [](const struct stat& file) {
      return std::tuple(file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    };
    struct stat now{};
    return ::stat(path.c_str(), &now) == 0 && version(now) != version(original);
  }
};

// The signal handler reads these, so they are filled before it is installed.
std::vector<watched_file> watched_files;
std::string unreadable_message;

const watched_file* find_changed_file() {
  const auto found = std::ranges::find_if(watched_files, &watched_file::has_changed);
  return found == watched_files.end() ? nullptr : &*found;
}

void on_bus_error(int signal, siginfo_t* cause, void* /*context*/) {
  remove_unfinished_output();
  if (cause->si_code != BUS_ADRERR) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    return;
  }
  static std::atomic_flag is_reported;  // Every thread of a step may get here.
  while (is_reported.test_and_set()) ::pause();

  const watched_file* changed = find_changed_file();
  const std::string_view message = changed != nullptr ? changed->message : unreadable_message;
  for (const std::string_view part : {std::string_view("tgraph: "), message, std::string_view("\n")})
    std::ignore = ::write(STDERR_FILENO, part.data(), part.size());
  ::_exit(1);
}

}  // namespace

void refuse_to_overwrite(const std::string& model, const fs::path& out) {
  std::error_code absent;
  if (!fs::is_regular_file(out, absent)) return;
  for (const fs::path& file : files_of(model))
    if (fs::equivalent(file, out, absent))
      throw std::runtime_error("--out would overwrite " + file.string() +
                               ", which is among the model's files; give another name");
}

void watch_weights(const std::string& model) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(model, ignored);
  for (const fs::path& file : files_of(model)) {
    const bool holds_weights = file.extension() == ".safetensors" || file.extension() == ".gguf";
    if (is_folder && !(holds_weights && fs::equivalent(file.parent_path(), model, ignored))) continue;
    if (struct stat status{}; ::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode))
      watched_files.push_back(
          {file, status,
           printable(file.string()) + ": the file changed while it was in use. Start again once it is complete."});
  }
  unreadable_message =
      printable(model) + ": the model can no longer be read. Its file was cut short, or its disk failed.";

  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, nullptr);
}

void check_weights() {
  if (const watched_file* changed = find_changed_file()) throw std::runtime_error(changed->message);
}

}  // namespace cli
