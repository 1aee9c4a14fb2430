#pragma once

#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/stages/attention.hpp>

namespace tgraph::gpu::detail {

/// A block's shared memory in attention with wide heads. Its rows are queries that share a cached head. To make the
/// scores, `RowWarps` warps share a tile of 16 positions, with `Groups` of eight rows each.
template <int RowWarps, int Groups> struct wide_layout {
  static constexpr int row_warps = RowWarps;
  static constexpr int groups = Groups;
  static constexpr int rows = 8 * Groups * RowWarps;
  static constexpr int tiles = block_warps / RowWarps;  ///< In a round.

  int row_bytes;  ///< Of a query as halves, with padding that spreads queries over the banks.

  TGRAPH_HOST_DEVICE explicit wide_layout(const attention_core& core) : row_bytes(2 * core.keys.head_size | 64) {}

  TGRAPH_HOST_DEVICE int query(int row) const { return row * row_bytes; }
  /// As a right operand of mma.
  TGRAPH_HOST_DEVICE int weights(int tile, int group) const { return query(rows) + (tile * (rows / 8) + group) * 256; }
  /// A round's highest scores, and in the end the totals.
  TGRAPH_HOST_DEVICE int statistic(int tile, int row) const { return weights(tiles, 0) + 4 * (tile * rows + row); }
  TGRAPH_HOST_DEVICE int rescale(int row) const { return statistic(tiles, row); }
  TGRAPH_HOST_DEVICE int top(int row) const { return statistic(tiles + 1, row); }
  TGRAPH_HOST_DEVICE int bytes() const { return statistic(tiles + 2, 0); }
};

using wide_batch_layout = wide_layout<1, 1>;
using wide_prefill_layout = wide_layout<4, 2>;

}  // namespace tgraph::gpu::detail
