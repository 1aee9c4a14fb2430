#pragma once

#include <tgraph/base/portability.hpp>

#include <vector>

namespace tgraph::detail {

/// Finds where the most of the text's last tokens stood before, and appends the `count` that followed them there. Of
/// equal matches it takes the latest. It appends nothing if fewer than two tokens match.
inline void look_up_drafts(std::vector<token>& text, int count) {
  constexpr int shortest = 2;
  constexpr int longest = 8;
  const int size = static_cast<int>(text.size());
  int best_length = shortest - 1;
  int best_end = 0;
  for (int end = size - 1; end >= shortest && best_length < longest; --end) {
    int length = 0;
    while (length < lesser(end, longest) && text[end - 1 - length] == text[size - 1 - length]) ++length;
    if (length <= best_length) continue;
    best_length = length;
    best_end = end;
  }
  // The drafts may run on into themselves, which continues a repetition.
  for (int i = 0; best_end != 0 && i < count; ++i) text.push_back(text[best_end + i]);
}

}  // namespace tgraph::detail
