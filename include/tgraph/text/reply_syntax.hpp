#pragma once

#include <array>
#include <span>
#include <string_view>

namespace tgraph {

/// How a call gives its function's name and arguments.
enum class call_style {
  none,    ///< No syntax for calls is known.
  object,  ///< {"name": "f", "arguments": {"city": "Oslo"}}
  json,    ///< The name, `name_end`, and {"city": "Oslo"}
  tags,    ///< The name, `name_end`, and for each argument `key_start`, city, `key_end`, Oslo, `value_end`
  braces,  ///< f{city:<|"|>Oslo<|"|>}
  python,  ///< f(city='Oslo')
};

/// How a family of models writes its reasoning and its calls of tools. Grammars spell the markers as they stand here,
/// and the parser lets their white space vary.
struct reply_syntax {
  std::string_view name{};
  std::array<std::string_view, 2> signs{};  ///< Text that its templates have.

  call_style style = call_style::none;
  std::string_view opening{};  ///< Before all the calls.
  /// Before each. The first is the usual one. With neither this nor an opening, a call is the whole answer.
  std::array<std::string_view, 3> call_starts{};
  std::string_view name_end{};
  std::string_view after_name{};  ///< A regular expression for what may come before `name_end`, and means nothing.
  std::string_view call_end{};
  std::string_view separator{};
  std::string_view closing{};
  bool has_one_call = false;

  std::string_view arguments_key = "arguments";  ///< For `call_style::object`.

  // For `call_style::tags`. Without a `json_key_end`, the tool's schema says which values are strings.
  std::string_view key_start{};
  std::string_view key_end{};
  std::string_view json_key_end{};
  std::string_view value_end{};
  std::string_view schema_style = "json";  ///< XGrammar's name for how the arguments are written.

  std::string_view reasoning_start = "<think>";  ///< Empty if the template has no reasoning.
  std::string_view reasoning_end = "</think>";
  std::array<std::string_view, 3> text_starts{};  ///< They are dropped from the text. The first is the usual one.
  std::string_view other_markers{};               ///< Special tokens that a call may have, beside the above.
};

/// The families that tgraph knows. The last has no signs, and no calls.
std::span<const reply_syntax> reply_syntaxes();

}  // namespace tgraph
