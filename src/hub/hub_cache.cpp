#include "hub_cache.hpp"

#include "transfer.hpp"

#include <tgraph/io/mapped_file.hpp>

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <memory>
#include <thread>

namespace tgraph::detail {
namespace {

namespace fs = std::filesystem;

class open_file {
 public:
  explicit open_file(fs::path path) : path_(std::move(path)) {
    fs::create_directories(path_.parent_path());
    check((descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) >= 0);
  }
  open_file(const open_file&) = delete;
  open_file& operator=(const open_file&) = delete;
  ~open_file() { ::close(descriptor_); }

  bool try_lock() const {
    const bool is_locked = ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
    check(is_locked || errno == EWOULDBLOCK);
    return is_locked;
  }

  void write(std::uint64_t offset, std::string_view bytes) const {
    for (ssize_t done = 0; !bytes.empty(); bytes.remove_prefix(done), offset += done)
      check((done = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset))) > 0);
  }

  void rename(const fs::path& name) const {
    check(::fsync(descriptor_) == 0);
    fs::rename(path_, name);
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) throw fs::filesystem_error("writing", path_, {errno, std::generic_category()});
  }

  fs::path path_;
  int descriptor_;
};

bool has_right_hash(const fs::path& path, const hub_file& file) {
  const bool is_from_git = file.hash.size() == 40;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool works = context && EVP_DigestInit(context.get(), is_from_git ? EVP_sha1() : EVP_sha256()) == 1;
  const auto add = [&](const void* data, std::size_t size) {
    works = works && EVP_DigestUpdate(context.get(), data, size) == 1;
  };
  if (const std::string header = concatenate("blob ", file.size); is_from_git) add(header.c_str(), header.size() + 1);
  if (file.size > 0) {
    const mapped_file content(path.string());
    add(content.bytes().data(), content.bytes().size());
  }
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  require(works && EVP_DigestFinal(context.get(), digest, &size) == 1, error_kind::out_of_memory,
          "OpenSSL cannot hash a file");
  std::string digits;
  for (unsigned i = 0; i < 2 * size; ++i) digits += "0123456789abcdef"[digest[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15];
  return digits == file.hash;
}

}  // namespace

hub_cache::hub_cache(const hub_options& hub, std::string repository) : hub_(hub), repository_(std::move(repository)) {
  require(!hub.cache.empty(), "there is no folder for downloads; set HF_HOME");
  folder_ = hub.cache / ("models--" + std::string(repository_).replace(repository_.find('/'), 1, "--"));
}

std::vector<std::string> hub_cache::commits() const {
  std::string main;
  std::ifstream(folder_ / "refs" / "main") >> main;
  std::vector<std::string> all;
  std::error_code absent;
  for (const fs::directory_entry& each : fs::directory_iterator(folder_ / "snapshots", absent))
    if (each.is_directory()) all.push_back(each.path().filename());
  std::ranges::sort(all, std::greater(), [&](const std::string& commit) {
    return std::pair(commit == main, fs::last_write_time(snapshot(commit)));
  });
  return all;
}

std::vector<hub_file> hub_cache::files_of(const std::string& commit) const {
  std::vector<hub_file> files;
  for (const fs::directory_entry& each : fs::recursive_directory_iterator(snapshot(commit)))
    if (each.is_regular_file()) files.push_back({each.path().lexically_relative(snapshot(commit))});
  return files;
}

bool hub_cache::has(const std::string& commit, const hub_file& file) const {
  std::error_code absent;  // Where links cannot be made, a snapshot has the files themselves.
  return fs::file_size(blob(file), absent) == file.size ||
         fs::file_size(snapshot(commit) / file.path, absent) == file.size;
}

void hub_cache::download(const std::string& commit, const hub_file& file,
                         const std::function<void(std::uint64_t done)>& progress) const {
  constexpr int most_fruitless_tries = 3;
  const open_file lock(hub_.cache / ".locks" / folder_.filename() / (file.hash + ".lock"));
  for (; !lock.try_lock(); std::this_thread::sleep_for(std::chrono::milliseconds(100))) progress(0);
  if (has(commit, file)) return;  // Another process has fetched it meanwhile.

  const fs::path path = blob(file) += ".incomplete";
  const open_file part(path);
  if (fs::file_size(path) > file.size) fs::resize_file(path, 0);
  std::uint64_t done = fs::file_size(path);
  require(fs::space(path).available >= file.size - done, error_kind::bad_file, hub_.cache.string(),
          " has too little room for the ", (file.size - done) >> 20, " MiB of ", file.path,
          "; make room, or set HF_HOME");
  const auto receive = [&](std::uint64_t offset, std::string_view bytes) {
    require(offset + bytes.size() <= file.size, error_kind::bad_file, file.path, " is longer than the hub lists it");
    part.write(offset, bytes);
    done = offset + bytes.size();
  };
  const std::string address = concatenate("/", repository_, "/resolve/", commit, "/", escaped_path(file.path));
  for (int fruitless = 0; done < file.size;) {
    const std::uint64_t before = fs::file_size(path);
    try {
      get_from_hub(hub_, address, before, receive, [&] { progress(done); });
      if (done < file.size) throw hub_unreachable(file.path + " is shorter than the hub lists it");
    } catch (const hub_unreachable& failure) {
      fruitless = done > before ? 0 : fruitless + 1;
      require(fruitless < most_fruitless_tries, error_kind::bad_file, failure.what(),
              ". Run it again to go on from here.");
      std::this_thread::sleep_for(fruitless * std::chrono::milliseconds(500));
    }
  }
  if (!has_right_hash(path, file)) {
    fs::remove(path);
    fail(error_kind::bad_file, file.path,
         " arrived damaged: its hash is not the hub's. Run it again to fetch it anew.");
  }
  part.rename(blob(file));
}

void hub_cache::publish(const std::string& commit, const std::vector<hub_file>& files) const {
  for (const hub_file& file : files) {
    const fs::path link = snapshot(commit) / file.path;
    if (fs::exists(link)) continue;
    fs::create_directories(link.parent_path());
    std::error_code failure;
    fs::create_symlink(blob(file).lexically_relative(link.parent_path()), link, failure);
    if (failure && !fs::exists(link)) fs::rename(blob(file), link);
  }
  std::string main;
  if (std::ifstream(folder_ / "refs" / "main") >> main; main == commit) return;
  const open_file reference(folder_ / "refs" / concatenate("main.", ::gettid()));
  reference.write(0, commit);
  reference.rename(folder_ / "refs" / "main");
}

}  // namespace tgraph::detail
