#pragma once

#include <tgraph/cuda/device/warp.cuh>

#include <concepts>

// Matrices of sixteen rows in a warp's registers, and their products with squares of 16 by 16 halves.
namespace tgraph::gpu::detail {

/// 16 by 16 halves, as four 8 by 8 matrices that go down and then across. ldmatrix reads it without conflicts.
struct alignas(16) half_square {
  word pairs[4][32];

  TGRAPH_DEVICE void store(uint4 fragment) {
    const int lane = threadIdx.x % 32;
    pairs[0][lane] = fragment.x;
    pairs[1][lane] = fragment.y;
    pairs[2][lane] = fragment.z;
    pairs[3][lane] = fragment.w;
  }

  /// Eight halves of a row, from column `8 * half`.
  TGRAPH_DEVICE uint4& run(int row, int half) { return reinterpret_cast<uint4*>(pairs)[16 * half + row]; }

  template <bool Transposed> TGRAPH_DEVICE uint4 load() const {
    return load_matrices<Transposed>(reinterpret_cast<const byte*>(pairs) + threadIdx.x % 32 * 16);
  }
};

/// 16 by 16 floats as mma leaves them. A lane has pairs of columns in two rows.
struct float_square {
  float values[2][4] = {};

  /// Calls `visit(pair, lower, column)` for this lane's pairs. Their row is `row(lower)`.
  TGRAPH_DEVICE void for_each_pair(std::invocable<float*, int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) visit(&values[i / 2][i % 2 * 2], i % 2, i / 2 * 8 + threadIdx.x % 4 * 2);
  }

  /// Calls `visit(value, lower, column)`.
  TGRAPH_DEVICE void for_each(std::invocable<float&, int, int> auto visit) {
    for_each_pair([&](float* pair, int lower, int column) {
      visit(pair[0], lower, column);
      visit(pair[1], lower, column + 1);
    });
  }

  /// Calls `visit(value, other's value, lower, column)`.
  TGRAPH_DEVICE void for_each(const float_square& other, std::invocable<float&, float, int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < 8; ++i)
      visit(values[i / 4][i % 4], other.values[i / 4][i % 4], i / 2 % 2, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
  }

  static TGRAPH_DEVICE int row(int lower) { return threadIdx.x % 32 / 4 + 8 * lower; }

  TGRAPH_DEVICE uint4 halves(float upper_factor = 1, float lower_factor = 1) const {
    const auto pack = [](const float* pair, float factor) { return pack_halves(pair[0] * factor, pair[1] * factor); };
    return {pack(values[0], upper_factor), pack(values[0] + 2, lower_factor), pack(values[1], upper_factor),
            pack(values[1] + 2, lower_factor)};
  }

  TGRAPH_DEVICE void add_product(uint4 a, const half_square& b) {
    const uint4 m = b.load<true>();
    multiply_add(values[0], a, m.x, m.y);
    multiply_add(values[1], a, m.z, m.w);
  }

  TGRAPH_DEVICE void add_product_with_transposed(uint4 a, const half_square& b) {
    const uint4 m = b.load<false>();
    multiply_add(values[0], a, m.x, m.z);
    multiply_add(values[1], a, m.y, m.w);
  }
};

/// Sixteen rows as halves, each with a scale of its own, so that they have the range of floats.
template <int Squares> struct scaled_rows {
  uint4 halves[Squares];
  float scales[2];  ///< Of this lane's upper and lower rows.

  /// Each row's largest magnitude becomes `top`.
  TGRAPH_DEVICE explicit scaled_rows(float_square (&rows)[Squares], float top = 0x1p14F) : scales{1e-30F, 1e-30F} {
    TGRAPH_UNROLL
    for (float_square& each : rows)
      each.for_each(
          [&](float value, int lower, int /*column*/) { scales[lower] = fmaxf(scales[lower], fabsf(value)); });
    TGRAPH_UNROLL
    for (float& scale : scales) scale = warp_max<1, 2>(scale) * (1 / top);
    const float upper_factor = reciprocal(scales[0]);
    const float lower_factor = reciprocal(scales[1]);
    TGRAPH_UNROLL
    for (int i = 0; i < Squares; ++i) halves[i] = rows[i].halves(upper_factor, lower_factor);
  }

  /// The unscaled products of each row with each of sixteen others, over their first `count` squares.
  TGRAPH_DEVICE float_square dots(const half_square* others, int count = Squares) const {
    float_square total;
    TGRAPH_UNROLL
    for (int i = 0; i < Squares; ++i)
      if (i < count) total.add_product_with_transposed(halves[i], others[i]);
    return total;
  }
};

}  // namespace tgraph::gpu::detail
