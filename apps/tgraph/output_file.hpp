#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>

namespace cli {

/// A result that appears under its name whole or not at all: it is written under another name, and `finish` renames it.
/// A link is followed and stays. Pipes, devices and descriptors such as /dev/stdout are written directly.
/// There is one at a time. Failures throw `std::system_error`.
class output_file {
 public:
  explicit output_file(std::string name);
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() { discard(); }

  void write(std::span<const std::byte> bytes);
  void finish();

 private:
  int open_destination();
  int open_temporary();
  void discard();

  std::string name_;
  std::filesystem::path destination_;
  std::string temporary_;  ///< Empty if the destination is written directly.
  std::FILE* file_ = nullptr;
};

/// For a signal handler that is about to end the process.
void remove_unfinished_output();

}  // namespace cli
