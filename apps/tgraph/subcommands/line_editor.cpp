#include "line_editor.hpp"

#include <isocline.h>
#include <unistd.h>

#include <memory>
#include <utility>

#include "files.hpp"

namespace cli {

std::optional<std::string> read_message() {
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  if (!is_typed || isatty(STDOUT_FILENO) == 0) {  // isocline draws on standard output.
    if (is_typed) note("> ");
    return read_line();
  }
  if (static bool is_set_up = false; !std::exchange(is_set_up, true)) {
    ic_set_history(nullptr, -1);
    ic_enable_brace_insertion(false);
    ic_enable_multiline_indent(false);
    ic_enable_hint(false);
    ic_set_default_completer(nullptr, nullptr);
  }
  const std::unique_ptr<char, decltype(&ic_free)> line(ic_readline(""), ic_free);
  return line ? std::optional<std::string>(line.get()) : std::nullopt;
}

}  // namespace cli
