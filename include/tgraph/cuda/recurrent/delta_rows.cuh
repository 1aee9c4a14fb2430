#pragma once

#include <tgraph/cuda/device/memory_access.cuh>
#include <tgraph/plan/stages/recurrent.hpp>

namespace tgraph::gpu::detail {

/// What one token brings to one value head, in shared memory. The queries, keys and values past its size are zeros.
struct alignas(16) delta_token {
  enum { queries, keys, values, decays };

  float operands[4][largest_delta_head];
  float beta;
};

/// Eight rows of a value head's matrix, in a warp's registers. Rows never meet, so warps need not either.
///
/// Each half of the warp has four rows, and a lane has two runs of four columns in each.
class delta_rows {
 public:
  static constexpr int count = 8;

  /// Where a lane's part begins. It is worked out at each use, as the step kernel has no registers to keep it in.
  struct corner {
    int row;
    int column;

    TGRAPH_DEVICE corner(int first_row, int lane) : row(first_row + (lane >> 4) * 4), column((lane & 15) * 4) {}
  };

  /// Null stands for zeros.
  TGRAPH_DEVICE delta_rows(const float* matrix, int size, corner start) : runs_{} {
    if (matrix != nullptr)
      for_each_in(matrix, size, start, [&](int down, int across, const float* from) {
        runs_[down][across] = __ldcg(reinterpret_cast<const float4*>(from));
      });
  }

  TGRAPH_DEVICE void store(float* matrix, int size, corner start) const {
    for_each_in(matrix, size, start, [&](int down, int across, float* to) {
      store_to_l2(reinterpret_cast<float4*>(to), runs_[down][across]);
    });
  }

  /// Applies the rule to the token's keys times `key_scale`. Lanes 4r to 4r + 3 get row r's product with its queries.
  TGRAPH_DEVICE float update(const delta_token& token, corner start, float key_scale = 1) {
    const auto four = [&](int operand, int first) {
      return reinterpret_cast<const float4&>(token.operands[operand][first]);
    };
    const auto own = [&](int operand, int across) { return four(operand, start.column + across * run_distance); };

    float recalled[4] = {};
    for_each_run([&](int down, int across) {
      runs_[down][across] = runs_[down][across] * own(delta_token::decays, across);
      add_products(recalled[down], runs_[down][across], own(delta_token::keys, across));
    });

    float deltas[4] = {};
    add_to(deltas, four(delta_token::values, start.row));
    TGRAPH_UNROLL
    for (int down = 0; down < 4; ++down)
      deltas[down] = (deltas[down] - key_scale * warp_sum<1, 8>(recalled[down])) * (token.beta * key_scale);

    float y[4] = {};
    for_each_run([&](int down, int across) {
      runs_[down][across] = runs_[down][across] + own(delta_token::keys, across) * deltas[down];
      add_products(y[down], runs_[down][across], own(delta_token::queries, across));
    });
    return warp_sum<1, 2>(fold(fold(y[0], y[2], 8), fold(y[1], y[3], 8), 4));
  }

 private:
  static constexpr int run_distance = largest_delta_head / 2;

  static TGRAPH_DEVICE void for_each_run(std::invocable<int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < 8; ++i) visit(i % 4, i / 4);
  }

  static TGRAPH_DEVICE void add_products(float& total, float4 a, float4 b) {
    total = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, total))));
  }

  /// Visits the runs that a matrix of this size has, with their addresses.
  static TGRAPH_DEVICE void for_each_in(auto* matrix, int size, corner start, auto visit) {
    matrix += start.row * size + start.column;
    TGRAPH_UNROLL
    for (int across = 0; across < 2; ++across) {
      if (start.row >= size || start.column + across * run_distance >= size) break;
      TGRAPH_UNROLL
      for (int down = 0; down < 4; ++down) visit(down, across, matrix + down * size + across * run_distance);
    }
  }

  float4 runs_[4][2];
};

}  // namespace tgraph::gpu::detail
