#pragma once

#include <tgraph/cuda/head_steps.cuh>
#include <tgraph/stages/attention.hpp>

// On a GPU a cache tile is 8 by 8 matrices of halves, positions by dimensions: all of its first eight positions, and
// then all of its last. Tensor cores read such matrices whole, and without bank conflicts.
namespace tgraph::gpu::detail {

TGRAPH_DEVICE int offset_in_tile(int tile_bytes, int position, int dimension) {
  return (position >> 3 & 1) * (tile_bytes / 2) + (dimension >> 3) * 128 + (position & 7) * 16 + (dimension & 7) * 2;
}

/// Sixteen dimensions of a tile as a left operand: positions by dimensions, or the reverse if `Transposed`.
template <bool Transposed> TGRAPH_DEVICE uint4 cache_fragment(const byte* tile, int tile_bytes, int group, int lane) {
  const int late = Transposed ? lane >> 4 : lane >> 3 & 1;
  const int high = Transposed ? lane >> 3 & 1 : lane >> 4;
  return load_matrices<Transposed>(tile + late * (tile_bytes / 2) + (2 * group + high) * 128 + (lane & 7) * 16);
}

/// A warp reads one head for a store, and calls `take(element, half)` for each value. It writes them if `writes`.
template <std::derived_from<ops::any_store> Store>
TGRAPH_DEVICE void store_head(const parameters<Store>& stage, int head, bool writes, const auto& context, std::invocable<int, __half> auto take) {
  const step_row& row = context.row();
  const int tile_bytes = stage.cache.tile_bytes;
  byte* tile = stage.cache.tile(row.sequence, context.pages(), head, row.index);
  read_head(stage.source, head, context, [&](int element, float value) {
    const __half narrow = __float2half_rn(clamp_to_half(value));
    take(element, narrow);
    if (writes) at<__half>(tile, offset_in_tile(tile_bytes, row.index, element)) = narrow;
  });
}

template <class Element, class... Step> struct body<ops::store<Element, Step...>> {
  using record = plain_record<ops::store<Element, Step...>>;
  static constexpr bool needs_kernel_boundary = true;  // Nothing else would tell a reader that the cache is written.

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.cache.heads, block_warps); }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    const int head = context.block * block_warps + context.warp;
    if (head < stage.cache.heads) store_head(stage, head, true, context, [](int /*element*/, __half /*value*/) {});
  }
};

}  // namespace tgraph::gpu::detail
