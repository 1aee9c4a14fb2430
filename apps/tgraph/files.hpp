#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "arguments.hpp"

// Reads and writes that throw `std::system_error`, with the file's name, when they fail.
namespace cli {

/// Throws `errno` unless a call on the file `name` succeeded.
void check_call(bool succeeded, std::string_view name);

/// Writes a result to standard output at once, unless it may come from weights that have changed.
/// A terminal gets it without control characters, and a file or a pipe gets it as it is.
void print(std::string_view text);

/// Writes a remark to standard error, without control characters. Failing to is no reason to stop.
void note(std::string_view text);

/// A file as it was typed, or standard input for "-".
std::string read_file(const std::string& path);

/// The text of the command line, of the file that it names, or of standard input.
std::string read_text(const arguments& arguments);

/// The next line of standard input without its line ending, or nothing at the end.
std::optional<std::string> read_line();

}  // namespace cli
