#pragma once

#include <tgraph/cuda/matmul/mma_matmul.cuh>
#include <tgraph/cuda/matmul/stream_k/buffers.cuh>

namespace tgraph::gpu::detail {

/// A panel's sums for up to `Groups` of eight tokens, over the tiles of a task that are in this block's share.
template <int Groups> class task_sums {
 public:
  register_tile<float, room_for(8 * Groups)> tile;
  row_values units{};  ///< See `fragments_in_units`.

  TGRAPH_DEVICE explicit task_sums(token_range tokens) : tokens_(tokens) {}

  /// Units are 0 until the first tile, and so are the sums.
  TGRAPH_DEVICE void change_units(row_values now) {
    if (__any_sync(all_lanes, units[0] != 0 && (now[0] != units[0] || now[1] != units[1])) != 0)
      scale_rows({{units[0] * reciprocal(now[0]), units[1] * reciprocal(now[1])}});
    units = now;
  }

  /// True if an input tile's `factors` are not all 1.
  TGRAPH_DEVICE bool must_scale(const float* factors) const {
    constexpr int each = Groups <= 4 ? 1 : Groups <= 8 ? 2 : Groups <= 16 ? 4 : 5;
    struct alignas(4 * (each & -each)) share {
      float values[each];
    };
    const share own = reinterpret_cast<const share*>(factors)[lane_];
    bool differs = false;
    TGRAPH_UNROLL
    for (int i = 0; i < each; ++i) differs |= each * lane_ + i < tokens_.count && own.values[i] != 1;
    return __any_sync(all_lanes, differs) != 0;
  }

  /// Factors are powers of two, so the sums go into a tile's units and back without rounding.
  template <bool Inverse> TGRAPH_DEVICE void scale_tokens(const float* factors) {
    const float* own = factors + 2 * (opaque(lane_) & 3);
    TGRAPH_UNROLL
    for (int group = 0; group < Groups && 8 * group < tokens_.count; ++group) {
      TGRAPH_UNROLL
      for (int i = 0; i < 4; ++i) {
        const word bits = __float_as_uint(own[8 * group + i % 2]);
        tile.values[group][i] *= __uint_as_float(Inverse ? (254 << 23) - bits : bits);
      }
    }
  }

  TGRAPH_DEVICE void write(const stream_k_plan& plan, const stream_k_cursor& start, int warp) {
    if (units[0] != 0) scale_rows(units);
    const bool is_first = start.tile == 0;
    const int stride = is_first ? plan.width() : stream_k_plan::task_rows;
    float* to = is_first ? plan.first_sums + tokens_.first * stride + start.row_block * stream_k_plan::task_rows
                         : plan.later_sums + (blockIdx.y * gridDim.x + blockIdx.x) * plan.block_tokens * stride;
    const int own = 2 * (lane_ & 3);
    to += own * stride + warp * formats::tile_rows + (lane_ >> 2);
    TGRAPH_UNROLL
    for (int group = 0; group < Groups; ++group, to += 8 * stride) {
      if (8 * group >= tokens_.count) break;
      TGRAPH_UNROLL
      for (int i = 0; i < 4; ++i)
        store_if(8 * group + own + i % 2 < tokens_.count, to + i % 2 * stride + i / 2 * 8, tile.values[group][i]);
    }
  }

 private:
  TGRAPH_DEVICE void scale_rows(row_values by) {
    TGRAPH_UNROLL
    for (int i = 0; i < 4 * Groups; ++i) tile.values[i / 4][i % 4] *= by[i % 4 / 2];
  }

  token_range tokens_;
  int lane_ = threadIdx.x % 32;
};

}  // namespace tgraph::gpu::detail
