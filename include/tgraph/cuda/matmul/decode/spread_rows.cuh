#pragma once

#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/matmul/projection_record.hpp>

namespace tgraph::gpu::detail {

/// A block's four rows of an F32 unit, in a persistent step of one token. A router has so few units that most blocks
/// would idle while a few read 100 KB or more from shared memory. Four rows fit the registers, and wait there for the
/// input.
class spread_rows {
 public:
  static TGRAPH_DEVICE bool are_taken(const projection_core& stage, const block_role& role) {
    return role.block >= stage.first_spread_unit;
  }

  TGRAPH_DEVICE spread_rows(const projection_core& stage, const block_role& role)
      : stage_(stage), index_(role.block - stage.first_spread_unit) {}

  TGRAPH_DEVICE int unit() const { return stage_.first_spread_unit + (index_ >> 2); }
  TGRAPH_DEVICE bool has(int row) const { return row >> 2 == (index_ & 3); }

  /// The producer's part. Together, the unit's blocks bring all of it to L2.
  TGRAPH_DEVICE void prefetch() const {
    const int bytes = stage_.layout.column_tiles * tile::bytes / stage_.spread_blocks;
    if (unit() < stage_.units) prefetch_to_l2(start() + (index_ & 3) * bytes, bytes);
  }

  /// A warp leaves its tile's products where `gemv` has its partial sums. Returns the lane's sum of squares.
  TGRAPH_DEVICE float multiply(const consumer& context) const {
    if (context.warp >= stage_.layout.column_tiles) return 0;
    const projection_input& input = stage_.input;
    const int lane = context.lane;
    const int first_column = context.warp * formats::tile_columns + (lane & 3) * 64 + (lane >> 2) * 4;
    const auto exists = [&](int late) { return first_column + 32 * late < input.columns; };
    const byte* own = start() + context.warp * tile::bytes + tile::offset(4 * (index_ & 3), lane & 3, lane >> 2);
    float4 weights[2][4];
    float4 gains[2];
    TGRAPH_UNROLL
    for (int late = 0; late < 2; ++late) {
      gains[late] = input.gain != nullptr && exists(late) ? load_constant(input.gain + first_column + 32 * late)
                                                          : float4{1, 1, 1, 1};
      TGRAPH_UNROLL
      for (int row = 0; row < 4; ++row)
        weights[late][row] = load_constant(reinterpret_cast<const float*>(own + tile::offset(row, 0, 8 * late)));
    }
    auto x = read<float4, 2>(
        context, [&](int late) { return load_source{input.x.data + first_column + 32 * late, exists(late), false}; });
    float sums[4];
    TGRAPH_UNROLL
    for (int row = 0; row < 4; ++row)
      sums[row] = sum(x[0] * gains[0] * weights[0][row] + x[1] * gains[1] * weights[1][row]);
    const float total = warp_sum<4, 16>(fold(fold(sums[0], sums[1], 1), fold(sums[2], sums[3], 1), 2));
    at<float>(context.shared, stage_.layout.partials_offset +
                                  4 * (context.warp * formats::tile_rows + 4 * (index_ & 3) + (lane & 3))) = total;
    return sum(x[0] * x[0] + x[1] * x[1]);
  }

 private:
  using tile = formats::tile<formats::f32>;

  TGRAPH_DEVICE const byte* start() const {
    const projection_branch* owner = &stage_.branch(stage_.branch_count - 1);
    if (unit() < owner->first_unit) --owner;
    return stage_.panel_of(unit(), *owner, 0).data;
  }

  const projection_core& stage_;
  int index_;
};

}  // namespace tgraph::gpu::detail
