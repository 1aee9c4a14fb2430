#pragma once

#include "nfc.hpp"
#include "utf8.hpp"

#include <span>
#include <string>
#include <string_view>
#include <variant>

// The edits that a tokenizer makes to each stretch of text between added tokens, before it looks for words.
namespace tgraph::detail {

struct compose_characters {
  std::string operator()(std::string_view text, bool /*opens_text*/) const { return to_nfc(text); }
};

struct replace_text {
  std::string from;  ///< Not empty.
  std::string to;

  std::string operator()(std::string_view text, bool /*opens_text*/) const { return replace_all(text, from, to); }
};

struct prepend_text {
  enum class when { never, if_absent, always };

  std::string prefix;
  when at_start;
  when after_token;

  std::string operator()(std::string_view text, bool opens_text) const {
    const when rule = opens_text ? at_start : after_token;
    const bool adds = rule == when::always || (rule == when::if_absent && !text.starts_with(prefix));
    return std::string(adds && !text.empty() ? prefix : "").append(text);
  }
};

using rewrite = std::variant<compose_characters, replace_text, prepend_text>;

inline std::string rewritten(std::string_view text, std::span<const rewrite> steps, bool opens_text) {
  std::string result(text);
  for (const rewrite& step : steps)
    result = std::visit([&](const auto& edit) { return edit(result, opens_text); }, step);
  return result;
}

}  // namespace tgraph::detail
