#pragma once

#include <tgraph/cuda/executor/record.hpp>

#include <cmath>
#include <optional>
#include <span>
#include <vector>

namespace tgraph::gpu::detail {

/// Chooses which of a layer's experts a GPU keeps, by counts of their uses that fade. Bringing one in costs the bus as
/// much as a miss does. So it replaces another only if its lead is more than chance would give it, and a model that
/// routes evenly causes little traffic.
class hot_experts {
 public:
  static constexpr float half_life = 64;  ///< In steps.

  struct arrival {
    int expert;
    int slot;
  };

  /// The first experts start in the slots.
  hot_experts(int experts, int slots) : scores_(experts), slots_(experts, cache_entry::no_slot) {
    for (int slot = 0; slot < slots; ++slot) slots_[slot] = slot;
  }

  int slot_of(int expert) const { return slots_[expert]; }

  void count(std::span<const cache_entry> entries, int steps) {
    const float kept = std::exp2(-static_cast<float>(steps) / half_life);
    for (std::size_t expert = 0; expert < scores_.size(); ++expert)
      scores_[expert] = kept * scores_[expert] + static_cast<float>(entries[expert].uses);
  }

  /// Gives the coldest expert's slot to the hottest that has none, if that is worth it.
  std::optional<arrival> replace() {
    int hottest = none;
    int coldest = none;
    for (int expert = 0; expert < std::ssize(scores_); ++expert) {
      if (slots_[expert] == cache_entry::no_slot) {
        if (hottest == none || scores_[expert] > scores_[hottest]) hottest = expert;
      } else if (coldest == none || scores_[expert] < scores_[coldest]) {
        coldest = expert;
      }
    }
    if (hottest == none || coldest == none) return std::nullopt;
    // Chance gives a difference of counts a deviation of the root of their sum.
    if (scores_[hottest] - scores_[coldest] <= 1.5F * std::sqrt(scores_[hottest] + scores_[coldest]))
      return std::nullopt;
    std::swap(slots_[hottest], slots_[coldest]);
    return arrival{hottest, slots_[hottest]};
  }

 private:
  std::vector<float> scores_;
  std::vector<int> slots_;
};

}  // namespace tgraph::gpu::detail
