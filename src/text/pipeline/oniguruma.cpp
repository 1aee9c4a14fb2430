#include "oniguruma.hpp"

#include "text/utf8.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

class pattern_translator {
 public:
  pattern_translator(std::string_view pattern, bool (*knows)(const std::string&)) : rest_(pattern), knows_(knows) {}

  std::optional<std::string> translate() && {
    std::string output;
    std::vector<std::size_t> groups;  // Where each open one begins.
    std::size_t atom = 0;             // Where the last thing that can be repeated begins.
    while (!rest_.empty()) {
      if (const std::string count = interval(); !count.empty()) {
        output += count;
        if (rest_.starts_with('+')) output.insert(atom, "(?:").append(")");  // It repeats, and is not possessive.
        continue;
      }
      atom = output.size();
      if (rest_.starts_with('(')) groups.push_back(atom);
      if (rest_.starts_with(')') && !groups.empty()) {
        atom = groups.back();
        groups.pop_back();
      }
      output += skip("[") ? set() : item(/*is_in_set=*/false);
    }
    return is_faithful_ ? std::optional(std::move(output)) : std::nullopt;
  }

 private:
  std::string take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  std::string take_through(char last) { return take(std::min(rest_.find(last), rest_.size()) + 1); }

  bool skip(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

  /// Such as "{1,3}", or nothing.
  std::string interval() {
    if (!rest_.starts_with('{')) return {};
    const std::size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (end == std::string_view::npos || rest_[end] != '}' || rest_.substr(0, end).find_first_not_of("{,") >= end)
      return {};
    return skip("{,") ? "{0," + take_through('}') : take_through('}');
  }

  /// What follows a "[". Of the operations on sets, it knows union and "[a&&[^b]]".
  std::string set() {
    const bool is_negated = skip("^");
    const std::string included = (is_negated ? "[^" : "[") + members();
    if (is_negated || !skip("&&[^")) return included + end_of_set();
    std::string excluded = "[" + members();
    excluded += end_of_set();
    return "(?:(?!" + excluded + ")" + included + end_of_set() + ")";
  }

  /// PCRE2 reports a set that is never closed.
  std::string end_of_set() {
    is_faithful_ &= rest_.empty() || rest_.starts_with(']');
    return take(1);
  }

  std::string members() {
    std::string output = skip("]") ? "\\]" : "";
    for (int depth = 0; !rest_.empty() && !rest_.starts_with("&&") && (depth > 0 || !rest_.starts_with(']'));) {
      if (rest_.starts_with("[:")) {
        output += take_through(']');
      } else if (skip("[")) {
        is_faithful_ &= !rest_.starts_with('^');
        ++depth;
      } else if (skip("]")) {
        --depth;
      } else {
        output += item(/*is_in_set=*/true);
      }
    }
    return output;
  }

  /// One character or escape.
  std::string item(bool is_in_set) {
    const auto any_of = [&](const std::string& members) { return is_in_set ? members : "[" + members + "]"; };
    const auto none_of = [&](const std::string& members) {
      is_faithful_ &= !is_in_set;
      return "[^" + members + "]";
    };
    const auto word = [&] { return property("Alphabetic", R"(\p{L})") + R"(\p{M}\p{Nd}\p{Pc})"; };

    if (skip("\\s")) return property("White_Space", "\\s");  // PCRE2's own also takes in U+180E.
    if (skip("\\S")) return knows_("White_Space") ? R"(\P{White_Space})" : "\\S";
    if (skip("\\w")) return any_of(word());
    if (skip("\\W")) return none_of(word());
    if (!is_in_set && skip("\\b")) return replace_all("(?:(?<=W)(?!W)|(?<!W)(?=W))", "W", any_of(word()));
    if (!is_in_set && skip("\\B")) return replace_all("(?:(?<=W)(?=W)|(?<!W)(?!W))", "W", any_of(word()));
    if (skip("\\h")) return any_of("0-9A-Fa-f");
    if (skip("\\H")) return none_of("0-9A-Fa-f");
    if (skip("\\u")) return "\\x{" + take(4) + "}";
    if (rest_.starts_with("\\x{")) return take_through('}');
    if (rest_.starts_with("\\p{") || rest_.starts_with("\\P{")) {
      // To PCRE2, a script's bare name also covers the punctuation that it shares with others.
      const std::string opening = take(3);
      const std::string name = take_through('}');
      return opening + (knows_("sc:" + name.substr(0, name.size() - 1)) ? "sc:" : "") + name;
    }
    return take(rest_.starts_with('\\') ? 2 : first_character(rest_).size);
  }

  /// PCRE2 has Unicode's binary properties from version 10.40.
  std::string property(const std::string& name, const char* nearest) const {
    return knows_(name) ? "\\p{" + name + "}" : nearest;
  }

  std::string_view rest_;
  bool (*knows_)(const std::string&);
  bool is_faithful_ = true;
};

}  // namespace

std::optional<std::string> translate_oniguruma(std::string_view pattern, bool (*knows)(const std::string& property)) {
  return pattern_translator(pattern, knows).translate();
}

}  // namespace tgraph::detail
