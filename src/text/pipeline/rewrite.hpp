#pragma once

#include "character_map.hpp"
#include "pattern.hpp"
#include "text/utf8.hpp"

#include <span>
#include <string>
#include <string_view>
#include <variant>

// The edits that a tokenizer makes to each stretch of text between added tokens, or to each word.
namespace tgraph::detail {

struct edit_text {
  std::string (*edit)(std::string_view);

  std::string operator()(std::string_view text, bool /*opens_text*/) const { return edit(text); }
};

struct replace_text {
  std::string from;  ///< Not empty.
  std::string to;

  std::string operator()(std::string_view text, bool /*opens_text*/) const { return replace_all(text, from, to); }
};

struct replace_matches {
  pattern from;
  std::string to;

  std::string operator()(std::string_view text, bool opens_text) const;
};

/// Removes white space from the ends.
struct strip_text {
  bool start;
  bool end;

  std::string operator()(std::string_view text, bool /*opens_text*/) const {
    if (start) text = trim_start(text);
    return std::string(end ? trim_end(text) : text);
  }
};

struct prepend_text {
  enum class when { never, if_absent, always };

  std::string prefix;
  when at_start;
  when elsewhere;

  std::string operator()(std::string_view text, bool opens_text) const {
    const when rule = opens_text ? at_start : elsewhere;
    const bool adds = rule == when::always || (rule == when::if_absent && !text.starts_with(prefix));
    return std::string(adds && !text.empty() ? prefix : "").append(text);
  }
};

using rewrite = std::variant<edit_text, replace_text, replace_matches, strip_text, prepend_text, character_map>;

/// Applies the steps in order. It throws if they blow the text up; `source` names their file.
std::string rewritten(std::string_view text, std::span<const rewrite> steps, bool opens_text, std::string_view source);

}  // namespace tgraph::detail
