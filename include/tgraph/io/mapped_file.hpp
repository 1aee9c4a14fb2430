#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <tgraph/base/error.hpp>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <system_error>

namespace tgraph::detail {

/// A broken link exists too, so that it is reported and not taken for an optional file that was left out.
inline bool path_exists(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

inline bool is_folder(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// A whole file, mapped read-only. Reading a part that has since been cut off raises SIGBUS.
class mapped_file {
 public:
  explicit mapped_file(const std::string& path) {
    const descriptor file(path);
    struct stat status{};
    if (file.number < 0 || ::fstat(file.number, &status) != 0) fail_with_errno(path, "open");
    require(!S_ISDIR(status.st_mode), error_kind::bad_file, path, ": this is a directory, not a file");
    require(S_ISREG(status.st_mode), error_kind::bad_file, path, ": this is a pipe or a device, not a regular file");

    size_ = static_cast<std::size_t>(status.st_size);
    if (size_ == 0) return;
    address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number, 0);
    if (address_ == MAP_FAILED) fail_with_errno(path, "map");
  }

  mapped_file(const mapped_file&) = delete;
  mapped_file& operator=(const mapped_file&) = delete;
  ~mapped_file() {
    if (size_ != 0) ::munmap(address_, size_);
  }

  std::span<const std::uint8_t> bytes() const { return {static_cast<const std::uint8_t*>(address_), size_}; }

 private:
  struct descriptor {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    explicit descriptor(const std::string& path) : number(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {}
    descriptor(const descriptor&) = delete;
    descriptor& operator=(const descriptor&) = delete;
    ~descriptor() {
      if (number >= 0) ::close(number);
    }
    int number;
  };

  [[noreturn]] static void fail_with_errno(const std::string& path, const char* action) {
    const int cause = errno;
    require(cause != ENOENT || !path_exists(path), error_kind::bad_file, path,
            ": this is a link to a file that is missing. Download the model again.");
    fail(cause == ENOMEM ? error_kind::out_of_memory : error_kind::bad_file, path, ": cannot ", action,
         " the file: ", std::generic_category().message(cause));
  }

  void* address_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tgraph::detail
