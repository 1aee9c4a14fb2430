#pragma once

#include <cstddef>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "arguments.hpp"

// Reads and writes that throw `std::system_error`, with the file's name, when they fail.
namespace cli {

/// Writes a result to standard output at once.
void print(std::string_view text);

/// Writes a remark to standard error. Failing to is no reason to stop.
void note(std::string_view text);

/// The text of `-p`, or the bytes of the file that `-f` names.
std::string read_text(const arguments& arguments);

/// The next line of standard input without its line ending, or nothing at the end.
std::optional<std::string> read_line();

/// A file that is removed again unless `finish` succeeds, so that a part is never taken for the whole.
class output_file {
 public:
  explicit output_file(std::string path);
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file();

  void write(std::span<const std::byte> bytes);
  void finish();

 private:
  std::string path_;
  std::FILE* file_;
  bool finished_ = false;
};

}  // namespace cli
