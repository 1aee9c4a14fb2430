#pragma once

#include <tgraph/base/portability.hpp>

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// Two neighbouring symbols that could merge.
struct proposal {
  float rank;
  token result;
  int left;
  int end;  ///< Of the right symbol. If that has moved, the proposal is stale.

  /// Whether `other` goes first.
  bool operator<(const proposal& other) const { return rank != other.rank ? rank > other.rank : left > other.left; }
};

/// Hands out proposals by rank, and from the left among equals.
///
/// One heap over a long word would miss the cache at every level. So there each rank has a list, which is walked
/// in order when its turn comes, and the heap holds only proposals whose rank has already had its turn.
class merge_queue {
 public:
  /// Prepares the empty queue for a word.
  void start(std::size_t symbols) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    rank_ = symbols > long_word ? -infinity : infinity;
  }

  bool empty() const { return heap_.empty() && current_.empty() && later_.empty(); }

  void push(const proposal& next) {
    if (next.rank > rank_) return later_[next.rank].push_back(next);
    heap_.push_back(next);
    std::push_heap(heap_.begin(), heap_.end());
  }

  proposal pop() {
    if (heap_.empty() && current_.empty()) take_next_rank();
    const bool is_in_heap = current_.empty() || (!heap_.empty() && current_.back() < heap_.front());
    if (is_in_heap) std::pop_heap(heap_.begin(), heap_.end());
    std::vector<proposal>& holder = is_in_heap ? heap_ : current_;
    const proposal best = holder.back();
    holder.pop_back();
    return best;
  }

 private:
  static constexpr std::size_t long_word = 1024;

  void take_next_rank() {
    auto lowest = later_.extract(later_.begin());
    rank_ = lowest.key();
    current_ = std::move(lowest.mapped());
    std::reverse(current_.begin(), current_.end());
    if (!std::is_sorted(current_.begin(), current_.end())) std::stable_sort(current_.begin(), current_.end());
  }

  float rank_ = 0;
  std::vector<proposal> heap_;
  std::vector<proposal> current_;  ///< Those of `rank_`, the first at the back.
  std::map<float, std::vector<proposal>> later_;
};

}  // namespace tgraph::detail
