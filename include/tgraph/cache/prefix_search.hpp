#pragma once

#include <tgraph/cache/sequence_table.hpp>

#include <algorithm>
#include <span>

// Finds the sequence, open or kept, whose cache serves the most of a new text. Tokens are compared, so nothing is
// reused by accident.
namespace tgraph::detail {

inline int common_length(std::span<const token> a, std::span<const token> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

struct prefix_match {
  int slot = none;
  int length = 0;  ///< From which the text can go on.
  int common = 0;  ///< The most that any cache has of it. That is more if its windows or states have moved on.
};

/// At most `most` tokens are reused.
inline prefix_match find_prefix(const sequence_table& table, std::span<const token> text, int most,
                                const cache_variant& variant) {
  prefix_match best;
  for (int slot = 0; slot < table.slots(); ++slot) {
    if (table.cached(slot) == 0 || !table.is_of(slot, variant)) continue;
    const int common = common_length(text.first(lesser(most, table.cached(slot))), table.texts().plain_tokens(slot));
    best.common = greater(best.common, common);
    const bool can_take_over = table.use(slot) == slot_use::ended && common == table.cached(slot);
    if (common + (can_take_over ? 1 : 0) > best.length && table.keeps_cache(slot, common))
      best = {slot, common, best.common};
  }
  return best;
}

/// Opens a sequence with the tokens that were found.
inline int open_from(sequence_table& table, const prefix_match& found, std::span<const float> adapter_scales = {}) {
  if (found.length == 0) return table.open(adapter_scales);
  if (!table.can_open() || table.use(found.slot) != slot_use::ended || table.cached(found.slot) > found.length + 1)
    return table.fork(found.slot, found.length);
  table.reopen(found.slot);
  table.shorten(found.slot, found.length);
  return found.slot;
}

/// Renews the kept sequence that is exactly this text. False if there is none.
inline bool touch_boundary(sequence_table& table, std::span<const token> text, const cache_variant& variant) {
  for (int slot = 0; slot < table.slots(); ++slot)
    if (table.use(slot) == slot_use::boundary && table.is_of(slot, variant) &&
        std::ranges::equal(text, table.texts().plain_tokens(slot)))
      return table.touch(slot), true;
  return false;
}

}  // namespace tgraph::detail
