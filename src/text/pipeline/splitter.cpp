#include "splitter.hpp"

#include "text/utf8.hpp"

#include <cstddef>

namespace tgraph::detail {

std::vector<std::string_view> splitter::split(std::span<const std::string_view> words) const {
  pattern::search search(pattern_);
  std::vector<std::string_view> result;
  for (const std::string_view word : words)
    for_each_run(
        word, [&](std::string_view valid) { split_valid(valid, search, result); },
        [&](std::string_view stray) { result.push_back(stray); });
  return result;
}

void splitter::split_valid(std::string_view text, pattern::search& search, std::vector<std::string_view>& words) const {
  std::size_t start = 0;
  const auto cut = [&](std::size_t end, bool keep) {
    if (keep && end > start) words.push_back(text.substr(start, end - start));
    start = end;
  };
  search.for_each_match(text, [&](std::size_t begin, std::size_t end) {
    if (treatment_ == matches::thousands) {
      for (std::size_t left = count_characters(text.substr(begin, end - begin)); left > 0; --left) {
        if (left % 3 == 0) cut(begin, true);
        begin += first_character(text.substr(begin)).size;
      }
      return;
    }
    if (treatment_ != matches::join_previous) cut(begin, treatment_ != matches::only);
    if (treatment_ != matches::join_next) cut(end, treatment_ != matches::removed);
  });
  cut(text.size(), treatment_ != matches::only);
}

}  // namespace tgraph::detail
