#pragma once

#include "pattern.hpp"

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tgraph::detail {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Unicode's punctuation, and the symbols of ASCII.
inline constexpr std::string_view punctuation_pattern = R"([\p{P}$+<=>^`|~])";

/// Cuts text into words, which no token spans, by a regular expression.
class splitter {
 public:
  /// What becomes of a match. The text between matches is always kept, except under `only`.
  enum class matches {
    isolated,
    only,
    removed,
    join_previous,
    join_next,
    thousands,  ///< Cut before every third character from its end. A pattern would take quadratic time for this.
  };

  splitter(std::string_view expression, matches treatment, std::string source)
      : pattern_(expression, std::move(source)), treatment_(treatment) {}

  /// Cuts each word further. Bytes that are not UTF-8 become words of their own.
  std::vector<std::string_view> split(std::span<const std::string_view> words) const;

 private:
  void split_valid(std::string_view text, pattern::search& search, std::vector<std::string_view>& words) const;

  pattern pattern_;
  matches treatment_;
};

}  // namespace tgraph::detail
