#pragma once

#include <tgraph/plan/report.hpp>
#include <tgraph/plan/views.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

// A model's cache is three pools of numbered blocks. A block has a part in each layer that uses its pool.
namespace tgraph::detail {

enum class block_kind {
  page,         ///< Keys and values of `page_positions` tokens.
  window_page,  ///< The same in layers with a sliding window, whose sequences give up their early pages.
  state,        ///< All the recurrent state of the sequence in one slot.
};

/// The pages that hold a sliding window and a step.
inline int window_reach(int window, int batch) { return divide_up(window + batch, page_positions); }

struct cache_sizes {
  int slots;  ///< For sequences, open or kept for their prefixes.
  int pages;
  int window_pages = 0;
  int pages_each;    ///< The most that a sequence can have.
  int scales_place;  ///< A slot's page table has its pages, its window pages if there are any, and its adapters'
                     ///< scales.
  int table_size;

  explicit cache_sizes(const model_info& info)
      : slots(info.sequences + info.cached_prefixes),
        pages(static_cast<int>(info.cache_tokens / page_positions)),
        pages_each(divide_up(info.context, page_positions)),
        scales_place(info.sliding_window > 0 ? 2 * pages_each : pages_each),
        table_size(scales_place + static_cast<int>(info.adapter_scales.size())) {
    if (info.sliding_window == 0) return;
    constexpr int kept_windows = 3;  // The end of a chat, and two turn boundaries.
    const std::int64_t for_sequences =
        std::int64_t{info.sequences} * (window_reach(info.sliding_window, info.batch) + 1);
    window_pages = static_cast<int>(
        lesser<std::int64_t>(pages, for_sequences + kept_windows * (window_reach(info.sliding_window, 0) + 2)));
  }

  int count(block_kind kind) const {
    return kind == block_kind::page ? pages : kind == block_kind::window_page ? window_pages : slots;
  }
  std::size_t table_entries() const { return std::size_t{1} * slots * table_size; }
};

/// One cache or state of one layer.
struct cache_extent {
  block_kind kind;
  std::size_t block_bytes;
  cache_view cache{};  ///< Without its pointer.
  rows_view rows{};    ///< Likewise. A ratio of 0 means that it is not of kept rows.
  int window = 0;      ///< How many tokens attention sees at most.
  state_size state{};
  std::size_t offset = 0;
};

/// Extents that are alike, at equal distances.
struct extent_run {
  block_kind kind;
  std::size_t block_bytes;
  std::size_t offset = 0;
  std::size_t stride = 0;
  int count = 0;
};

struct cache_layout {
  std::vector<cache_extent> extents;  ///< In the order of the layers.
  std::vector<extent_run> runs;
  std::size_t bytes = 0;

  /// Gives the extents their offsets.
  void arrange(const cache_sizes& sizes) {
    const auto run_of = [&](const cache_extent& extent) -> extent_run& {
      for (extent_run& run : runs)
        if (run.kind == extent.kind && run.block_bytes == extent.block_bytes) return run;
      return runs.emplace_back(extent_run{extent.kind, extent.block_bytes});
    };
    for (cache_extent& extent : extents) extent.offset = run_of(extent).count++;
    for (extent_run& run : runs) {
      run.offset = bytes;
      run.stride = round_up(run.block_bytes * sizes.count(run.kind), 256);
      bytes += run.stride * run.count;
    }
    for (cache_extent& extent : extents) extent.offset = run_of(extent).offset + extent.offset * run_of(extent).stride;
  }
};

}  // namespace tgraph::detail
