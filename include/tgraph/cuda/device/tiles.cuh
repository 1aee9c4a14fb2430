#pragma once

#include <tgraph/cuda/device/mma.cuh>

#include <concepts>

// Tiles as types, in a warp's registers and in shared memory, and the maths on them.
namespace tgraph::gpu::detail {

/// Sixteen rows of `Columns` in a warp's registers, as tensor cores take and leave them. Lane `4 * g + t` has pairs of
/// columns in row `g`, its upper one, and in row `g + 8`, its lower one.
template <class T, int Columns> struct register_tile;

/// A left operand.
template <int Columns> struct register_tile<__half, Columns> {
  uint4 squares[Columns / 16];  ///< Each is four 8 by 8 matrices, down and then across.
};

/// An accumulator.
template <int Columns> struct register_tile<float, Columns> {
  float values[Columns / 8][4] = {};

  static TGRAPH_DEVICE int row(int lower) { return threadIdx.x % 32 / 4 + 8 * lower; }

  /// Calls `visit(pair, lower, column)` for this lane's pairs.
  TGRAPH_DEVICE void for_each_pair(std::invocable<float*, int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < Columns / 4; ++i) visit(&values[i / 2][i % 2 * 2], i % 2, i / 2 * 8 + threadIdx.x % 4 * 2);
  }

  /// Calls `visit(value, lower, column)`.
  TGRAPH_DEVICE void for_each(std::invocable<float&, int, int> auto visit) {
    for_each_pair([&](float* pair, int lower, int column) {
      visit(pair[0], lower, column);
      visit(pair[1], lower, column + 1);
    });
  }

  /// Calls `visit(value, other's value, lower, column)`.
  TGRAPH_DEVICE void for_each(const register_tile& other, std::invocable<float&, float, int, int> auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < Columns / 2; ++i)
      visit(values[i / 4][i % 4], other.values[i / 4][i % 4], i / 2 % 2, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
  }

  /// This lane's values in one group of eight columns, for moving them through memory as they lie.
  TGRAPH_DEVICE float4 quad(int group) const {
    return {values[group][0], values[group][1], values[group][2], values[group][3]};
  }
  TGRAPH_DEVICE void add_quad(int group, float4 added) { add_to(values[group], added); }
};

/// A value for this lane's upper row, and one for its lower row.
struct row_values {
  float of[2];

  TGRAPH_DEVICE float operator[](int lower) const { return of[lower]; }
};

template <int Columns> TGRAPH_DEVICE void scale_rows(register_tile<float, Columns>& tile, row_values factors) {
  tile.for_each([&](float& x, int lower, int /*column*/) { x *= factors[lower]; });
}

/// An accumulator as the left operand of the next product.
template <int Columns>
TGRAPH_DEVICE register_tile<__half, Columns> narrow(const register_tile<float, Columns>& tile,
                                                    row_values factors = {{1, 1}}) {
  register_tile<__half, Columns> halves;
  TGRAPH_UNROLL
  for (int i = 0; i < Columns / 16; ++i) {
    const auto pack = [&](int group, int lower) {
      const float* pair = tile.values[2 * i + group] + 2 * lower;
      return pack_halves(pair[0] * factors[lower], pair[1] * factors[lower]);
    };
    halves.squares[i] = {pack(0, 0), pack(0, 1), pack(1, 0), pack(1, 1)};
  }
  return halves;
}

/// Halves in shared memory, in any layout, that can be read as squares of 16 by 16. `square<true>` transposes one.
template <class T>
concept shared_tile = requires(const T& tile, int down, int across) {
  { tile.template square<false>(down, across) } -> std::same_as<uint4>;
};

/// The plainest: one square, laid out so that ldmatrix reads it without bank conflicts.
struct alignas(16) shared_square {
  word pairs[4][32];

  TGRAPH_DEVICE void store(const register_tile<__half, 16>& from) {
    const int lane = threadIdx.x % 32;
    pairs[0][lane] = from.squares[0].x;
    pairs[1][lane] = from.squares[0].y;
    pairs[2][lane] = from.squares[0].z;
    pairs[3][lane] = from.squares[0].w;
  }

  /// Eight halves of a row, from column `8 * half`.
  TGRAPH_DEVICE uint4& run(int row, int half) { return reinterpret_cast<uint4*>(pairs)[16 * half + row]; }

  template <bool Transposed> TGRAPH_DEVICE uint4 square(int /*down*/, int /*across*/) const {
    const uint4 m = load_matrices<Transposed>(reinterpret_cast<const byte*>(pairs) + threadIdx.x % 32 * 16);
    return Transposed ? uint4{m.x, m.z, m.y, m.w} : m;
  }
};

/// `right(depth, across)` is a square of the right operand, with a row for each column of the result.
template <int Columns, int Depth>
TGRAPH_DEVICE void multiply_squares(register_tile<float, Columns>& total, const register_tile<__half, Depth>& left,
                                    std::invocable<int, int> auto right) {
  TGRAPH_UNROLL
  for (int i = 0; i < Depth / 16 * (Columns / 16); ++i) {
    const int depth = i / (Columns / 16);
    const int across = i % (Columns / 16);
    const uint4 square = right(depth, across);
    multiply_add(total.values[2 * across], left.squares[depth], square.x, square.z);
    multiply_add(total.values[2 * across + 1], left.squares[depth], square.y, square.w);
  }
}

/// `total += left * right`
template <int Columns, int Depth>
TGRAPH_DEVICE void multiply_add(register_tile<float, Columns>& total, const register_tile<__half, Depth>& left,
                                const shared_tile auto& right) {
  multiply_squares(total, left, [&](int depth, int across) { return right.template square<true>(depth, across); });
}

/// `total += left * transpose(right)`
template <int Columns, int Depth>
TGRAPH_DEVICE void multiply_add_transposed(register_tile<float, Columns>& total,
                                           const register_tile<__half, Depth>& left, const shared_tile auto& right) {
  multiply_squares(total, left, [&](int depth, int across) { return right.template square<false>(across, depth); });
}

}  // namespace tgraph::gpu::detail
