#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail::jinja {

struct lexeme {
  enum class type { data, open_print, open_block, close_tag, name, symbol, string, integer, real, end };

  type is;
  std::string spelling;  ///< Of a string, with its escapes resolved.
  int line;
};

/// Cuts a template into its text and the words of its tags, and ends them with `type::end`. Comments go, and so does
/// the white space that "-", `trim_blocks` and `lstrip_blocks` remove. `line` follows along, for errors.
std::vector<lexeme> read_lexemes(std::string_view source, int& line);

}  // namespace tgraph::detail::jinja
