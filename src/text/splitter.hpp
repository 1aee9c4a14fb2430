#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Cuts text into words, across which tokens never merge, by a regular expression.
class splitter {
 public:
  /// What becomes of a match. The text between matches is always a word, except under `only`.
  enum class matches { isolated, only, removed, join_previous, join_next };

  splitter(std::string_view pattern, matches treatment, std::string source);

  /// A pattern that matches exactly this text.
  static std::string literal(std::string_view text);

  /// Cuts each word further. Bytes that are not UTF-8 become words of their own.
  std::vector<std::string_view> split(std::span<const std::string_view> words) const;

 private:
  class search;
  struct compiled;
  void split_valid(std::string_view text, search& search, std::vector<std::string_view>& words) const;

  std::shared_ptr<const compiled> pattern_;
  matches treatment_;
  std::string source_;
};

}  // namespace tgraph::detail
