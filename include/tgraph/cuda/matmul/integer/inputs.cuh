#pragma once

#include <tgraph/cuda/matmul/integer/plan.hpp>
#include <tgraph/cuda/matmul/matmul_input.cuh>

namespace tgraph::gpu::detail {

/// Sixteen adjacent columns of a token's input, with their gain. Half a warp has a tile, and rotates it together.
struct rotated_piece {
  static constexpr float growth = 16;  ///< Of the values, as the rotation is not normalised.

  float values[16];

  /// Adds to the row's sum of squares.
  TGRAPH_DEVICE void read(const projection_input& input, bool is_plain, int piece, float& squares) {
    TGRAPH_UNROLL
    for (int first = 0; first < 16; first += 4) {
      const int column = 16 * piece + first;
      float4 x = read_four_inputs(input, is_plain, {static_cast<int>(blockIdx.x), 0, 0}, column);
      squares += sum(x * x);
      if (input.gain != nullptr && column < input.columns) x = x * load_constant(input.gain + column);
      values[first] = x.x;
      values[first + 1] = x.y;
      values[first + 2] = x.z;
      values[first + 3] = x.w;
    }
  }

  /// Returns the largest magnitude.
  TGRAPH_DEVICE float rotate() {
    const float own_sign = is_negated(16 * (threadIdx.x & 15)) ? -1 : 1;
    TGRAPH_UNROLL
    for (int i = 0; i < 16; ++i) values[i] *= is_negated(i) ? -own_sign : own_sign;
    TGRAPH_UNROLL
    for (int bit = 1; bit < 16; bit *= 2) {
      TGRAPH_UNROLL
      for (int i = 0; i < 16; ++i) {
        if ((i & bit) != 0) continue;
        const float other = values[i + bit];
        values[i + bit] = values[i] - other;
        values[i] += other;
      }
      const float sign = (threadIdx.x & bit) != 0 ? -1 : 1;
      TGRAPH_UNROLL
      for (float& value : values) value = fmaf(value, sign, exchange(value, bit));
    }
    float largest = 0;
    TGRAPH_UNROLL
    for (const float value : values) largest = max_or_nan(largest, fabsf(value));
    return largest;
  }

  TGRAPH_DEVICE void store(const integer_inputs& to, int piece, float scale) const {
    if (piece >= 4 * to.chunks) return;
    const auto code = [&](int i) { return __float_as_uint(fmaf(values[i], scale, 0x1.8p23F)); };  // In its last byte.
    const auto four = [&](int i) {
      return __byte_perm(__byte_perm(code(i), code(i + 1), 0x40), __byte_perm(code(i + 2), code(i + 3), 0x40), 0x5410);
    };
    at<uint4>(to.chunk(blockIdx.x / to.block_rows, piece / 16 * 4 + piece % 4),
              to.offset(blockIdx.x % to.block_rows, piece / 4 % 4)) = {four(0), four(4), four(8), four(12)};
  }
};

/// A block takes a token. As in `prepare_row`, a thread keeps its first pieces, and works out any others twice.
template <int = 0>
__global__ void __launch_bounds__(most_preparing_threads, 2)
    convert_inputs(const __grid_constant__ projection_input input, bool is_plain, integer_inputs to) {
  wait_for_previous_kernel();
  const int own = threadIdx.x;
  const int stride = blockDim.x;
  float2 totals{};
  const auto for_later_pieces = [&](auto visit) {
    TGRAPH_ROLLED
    for (int first = kept_steps * stride; first < 4 * to.chunks; first += stride) {
      rotated_piece later;
      later.read(input, is_plain, first + own, totals.x);
      totals.y = max_or_nan(totals.y, later.rotate());
      visit(later, first + own);
    }
  };
  for_later_pieces([](const rotated_piece& /*later*/, int /*piece*/) {});
  rotated_piece kept[kept_steps];
  TGRAPH_UNROLL
  for (int i = 0; i < kept_steps; ++i) kept[i].read(input, is_plain, own + i * stride, totals.x);
  TGRAPH_UNROLL
  for (rotated_piece& each : kept) totals.y = max_or_nan(totals.y, each.rotate());

  totals = sum_and_largest_in_block(totals);
  const float scale = 127 / max_or_nan(totals.y, 1e-30F);
  if (own == 0) to.factors[blockIdx.x] = norm_factor(input, totals.x) / (scale * rotated_piece::growth);
  TGRAPH_UNROLL
  for (int i = 0; i < kept_steps; ++i) kept[i].store(to, own + i * stride, scale);
  for_later_pieces([&](const rotated_piece& later, int piece) { later.store(to, piece, scale); });
}

}  // namespace tgraph::gpu::detail
