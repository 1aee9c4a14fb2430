#include "output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <random>
#include <system_error>
#include <utility>

#include "files.hpp"

namespace cli {
namespace {

std::atomic<const char*> unfinished_output = nullptr;

void on_fatal_signal(int signal) {
  remove_unfinished_output();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// A signal that is ignored, as under nohup, stays so.
void clean_up_on_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU})
    if (struct sigaction old{}; ::sigaction(signal, nullptr, &old) == 0 && old.sa_handler == SIG_DFL)
      std::signal(signal, on_fatal_signal);
}

bool names_descriptor(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_symlink(path, ignored) && equivalent(path.parent_path(), "/proc/self/fd", ignored);
}

/// Where a chain of links ends, whether or not there is a file yet.
std::filesystem::path end_of_links(std::filesystem::path path) {
  constexpr int most_links = 40;
  std::error_code ignored;
  for (int links = 0; links < most_links && is_symlink(path, ignored) && !names_descriptor(path); ++links)
    path = path.parent_path() / read_symlink(path);
  return path;
}

}  // namespace

void remove_unfinished_output() {
  if (const char* path = unfinished_output) ::unlink(path);
}

output_file::output_file(std::string name) : name_(std::move(name)), destination_(end_of_links(name_)) {
  try {
    const int descriptor = open_destination();
    check_call(descriptor >= 0, name_);
    file_ = ::fdopen(descriptor, "wb");
    check_call(file_ != nullptr, name_);
  } catch (...) {
    discard();
    throw;
  }
}

int output_file::open_destination() {
  // Opening it anew would lose the shell's position, as after ">>".
  if (names_descriptor(destination_)) return ::dup(std::stoi(destination_.filename()));

  struct stat earlier{};
  if (::stat(name_.c_str(), &earlier) != 0) return errno == ENOENT && !name_.empty() ? open_temporary() : -1;
  if (!S_ISREG(earlier.st_mode)) return ::open(name_.c_str(), O_WRONLY);
  if (::access(name_.c_str(), W_OK) != 0) return -1;

  const int descriptor = open_temporary();
  if (descriptor >= 0) ::fchmod(descriptor, earlier.st_mode & 0777);  // Some file systems have no modes.
  return descriptor;
}

int output_file::open_temporary() {
  temporary_ = destination_.parent_path() / (".tgraph-" + std::to_string(std::random_device()()) + ".part");
  unfinished_output = temporary_.c_str();
  clean_up_on_signals();
  return ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
}

void output_file::write(std::span<const std::byte> bytes) {
  check_call(std::fwrite(bytes.data(), 1, bytes.size(), file_) == bytes.size(), name_);
}

void output_file::finish() {
  const bool renames = !temporary_.empty();
  check_call(std::fflush(file_) == 0 && (!renames || ::fsync(::fileno(file_)) == 0), name_);
  check_call(std::fclose(std::exchange(file_, nullptr)) == 0, name_);
  check_call(!renames || std::rename(temporary_.c_str(), destination_.c_str()) == 0, name_);
  unfinished_output = nullptr;
}

void output_file::discard() {
  if (file_ != nullptr) std::fclose(file_);
  remove_unfinished_output();
  unfinished_output = nullptr;
}

}  // namespace cli
