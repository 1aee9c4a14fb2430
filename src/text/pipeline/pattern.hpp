#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace tgraph::detail {

/// A regular expression, in the syntax of tokenizer.json. Copies are cheap.
class pattern {
 public:
  class search;

  /// `source` names the file in errors.
  pattern(std::string_view expression, std::string source);

  /// An expression that matches exactly this text.
  static std::string literal(std::string_view text);

 private:
  struct compiled;
  std::shared_ptr<const compiled> compiled_;
};

/// The scratch space for matching, so that threads share only the compiled pattern.
class pattern::search {
 public:
  explicit search(const pattern& wanted);
  ~search();

  /// Visits the matches in valid UTF-8 from the left. One may be empty, but not where the one before ended.
  void for_each_match(std::string_view text, const std::function<void(std::size_t begin, std::size_t end)>& visit);

 private:
  struct scratch;
  const compiled& pattern_;
  std::unique_ptr<scratch> scratch_;
};

}  // namespace tgraph::detail
