#include "files.hpp"

#include <tgraph/base/error.hpp>

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "model_files.hpp"
#include "terminal.hpp"

namespace cli {
namespace {

/// Undoes what editors add: a byte-order mark, and a carriage return before each line feed.
std::string as_typed(std::string_view saved, std::string_view name) {
  tgraph::require(!saved.starts_with("\xFF\xFE") && !saved.starts_with("\xFE\xFF"), name,
                  ": the text is UTF-16. Save it as UTF-8.");
  if (saved.starts_with("\xEF\xBB\xBF")) saved.remove_prefix(3);
  std::string text;
  for (; !saved.empty(); saved.remove_prefix(1))
    if (!saved.starts_with("\r\n")) text += saved.front();
  return text;
}

std::string read_all(std::FILE* file, std::string_view name) {
  std::string text;
  char block[1 << 14];
  while (std::feof(file) == 0) {
    text.append(block, std::fread(block, 1, sizeof block, file));
    check_call(std::ferror(file) == 0, name);
  }
  return as_typed(text, name);
}

}  // namespace

void check_call(bool succeeded, std::string_view name) {
  if (succeeded) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), std::string(name));
}

void print(std::string_view text) {
  if (text.empty()) return;
  check_weights();
  static const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  const std::string shown = is_terminal ? printable(text) : std::string(text);
  check_call(std::fwrite(shown.data(), 1, shown.size(), stdout) == shown.size() && std::fflush(stdout) == 0,
             "standard output");
}

void note(std::string_view text) { std::fputs(printable(text).c_str(), stderr); }

std::string read_text(const arguments& arguments) {
  if (!arguments.is_piped) return arguments.text_file ? read_file(*arguments.text_file) : arguments.text;
  std::string text = read_file("-");
  if (text.empty()) throw usage_error(std::string(one_text) + "\nSee the subcommand's --help.");
  return text;
}

std::string read_file(const std::string& path) {
  if (path == "-") return read_all(stdin, "standard input");

  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
  check_call(file != nullptr, path);
  return read_all(file.get(), path);
}

std::optional<std::string> read_line() {
  std::string line;
  int next = 0;
  while ((next = std::getchar()) != EOF && next != '\n') line += static_cast<char>(next);
  check_call(std::ferror(stdin) == 0, "standard input");
  if (next == EOF && line.empty()) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return as_typed(line, "standard input");
}

}  // namespace cli
