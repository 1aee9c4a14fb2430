#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cache/page_pool.hpp>

#include <bit>
#include <concepts>
#include <span>
#include <vector>

namespace tgraph::detail {

/// Which pages each slot has, in the pool of full attention and in that of sliding windows. Slots share pages, and one
/// that is about to write a shared page gets a copy.
class page_tables {
 public:
  page_tables(backend& back_end, const cache_sizes& sizes)
      : backend_(&back_end),
        sizes_(sizes),
        pools_{page_pool(sizes.pages), page_pool(sizes.window_pages)},
        entries_(sizes.table_entries()),
        ranges_(sizes.slots),
        writers_(sizes.pages) {}

  const page_pool& pool(block_kind kind) const { return pools_[static_cast<int>(kind)]; }
  std::span<const int> table(int slot) const {
    return std::span(entries_).subspan(std::size_t{1} * slot * sizes_.table_size, sizes_.table_size);
  }

  /// By how many pages the pool falls short for some writes, even after evictions. `list` calls its argument with the
  /// slot, the first cell and the end of each. The pool of windows is large enough whenever this one is.
  int lacking(auto list) const {
    int wanted = 0;
    list([&](int slot, int first, int end) {
      wanted += divide_up(end, page_positions) - divide_up(first, page_positions);
      if (first % page_positions == 0) return;
      const int page = table(slot)[first / page_positions];
      wanted += ++writers_[page] < pools_[0].pins(page) ? 1 : 0;  // The last to want a shared page keeps it.
    });
    list([&](int slot, int first, int /*end*/) {
      if (first % page_positions != 0) writers_[table(slot)[first / page_positions]] = 0;
    });
    return wanted - pools_[0].unpinned_pages();
  }

  /// The adapters' scales travel in the table, so that a step that is still queued keeps those it had.
  void set_scales(int slot, std::span<const float> scales) {
    for (int i = 0; i < std::ssize(scales); ++i)
      backend_->map_page(entry(slot, 0, sizes_.scales_place + i), std::bit_cast<int>(scales[i]));
  }

  int pinned() const { return pools_[0].size() - pools_[0].unpinned_pages(); }

  /// Makes an entry the slot's own. It is the last that the slot has, or the next. `evict` frees pages, or throws.
  void own(int slot, int index, std::invocable auto evict) {
    const bool is_new = index == ranges_[slot].end;
    const int count = index >= ranges_[slot].first_in_window ? kinds() : 1;
    const auto page_of = [&](int kind) -> int& { return entries_[entry(slot, kind, index)]; };
    const auto lacks_page = [&](int kind) { return is_new || pools_[kind].users(page_of(kind)) > 1; };
    for (int kind = 0; kind < count; ++kind)
      while (lacks_page(kind) && pools_[kind].free_pages() == 0) evict();

    int before[2] = {none, none};
    for (int kind = 0; kind < count; ++kind) {
      if (!lacks_page(kind)) continue;
      if (!is_new) pools_[kind].release(before[kind] = page_of(kind));
      page_of(kind) = pools_[kind].take();
    }
    ranges_[slot].end = index + 1;
    for (int kind = 0; kind < count; ++kind) {  // Apart, as the back end may throw.
      if (before[kind] != none) backend_->copy_block(static_cast<block_kind>(kind), before[kind], page_of(kind));
      if (is_new || before[kind] != none) backend_->map_page(entry(slot, kind, index), page_of(kind));
    }
  }

  /// Gives a slot without pages the first `count` of another's.
  void share(int from, int to, int count) {
    ranges_[to] = {lesser(ranges_[from].first_in_window, count), count};
    for_each(to, [&](int kind, int index) {
      pools_[kind].share(entries_[entry(to, kind, index)] = entries_[entry(from, kind, index)]);
    });
    for_each(
        to, [&](int kind, int index) { backend_->map_page(entry(to, kind, index), entries_[entry(to, kind, index)]); });
  }

  /// Releases all but the first `count`.
  void shorten(int slot, int count) noexcept {
    range& own = ranges_[slot];
    for (; own.end > count; --own.end)
      for (int kind = 0; kind < (own.end > own.first_in_window ? kinds() : 1); ++kind)
        pools_[kind].release(entries_[entry(slot, kind, own.end - 1)]);
    own.first_in_window = lesser(own.first_in_window, count);
  }

  /// Releases the window pages before `first`, or does without them if they are still to come.
  void slide(int slot, int first) noexcept {
    for (range& own = ranges_[slot]; kinds() == 2 && own.first_in_window < first; ++own.first_in_window)
      if (own.first_in_window < own.end) pools_[1].release(entries_[entry(slot, 1, own.first_in_window)]);
  }

  void set_pinned(int slot, bool is_pinned) noexcept {
    for_each(slot, [&](int kind, int index) {
      const int page = entries_[entry(slot, kind, index)];
      is_pinned ? pools_[kind].pin(page) : pools_[kind].unpin(page);
    });
  }

 private:
  struct range {
    int first_in_window = 0;
    int end = 0;
  };

  int kinds() const { return sizes_.window_pages > 0 ? 2 : 1; }
  std::size_t entry(int slot, int kind, int index) const {
    return std::size_t{1} * slot * sizes_.table_size + kind * sizes_.pages_each + index;
  }

  void for_each(int slot, std::invocable<int, int> auto visit) const {
    for (int kind = 0; kind < kinds(); ++kind)
      for (int index = kind == 0 ? 0 : ranges_[slot].first_in_window; index < ranges_[slot].end; ++index)
        visit(kind, index);
  }

  backend* backend_;
  cache_sizes sizes_;
  page_pool pools_[2];
  std::vector<int> entries_;
  std::vector<range> ranges_;
  mutable std::vector<int> writers_;  ///< Of each page. Zeros between calls.
};

}  // namespace tgraph::detail
