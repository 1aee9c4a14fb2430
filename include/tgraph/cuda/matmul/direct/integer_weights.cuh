#pragma once

#include <tgraph/cuda/matmul/direct/converted_projection.cuh>
#include <tgraph/cuda/matmul/direct/rotation.cuh>
#include <tgraph/cuda/matmul/tile_fragments.cuh>

// Weights as rotated integers, in tiles like those of FP8.
namespace tgraph::gpu::detail {

/// A tile as halves. Tensor cores rotate within its steps, and additions across them.
class rotated_tile {
 public:
  TGRAPH_DEVICE rotated_tile(const panel& weights, int tile, const codebook_layout& books, int lane) {
    weight_tile fragments{};  // Or ptxas keeps the last tile's, and spills.
    unpack_tile(weights.format, weights.data + tile * weights.tile_bytes, lane, books, fragments);
    // The lane's elements of the matrix, whose row k stands for a column as in tile_fragments.cuh.
    const bool is_negative = ((__popc(2 * (lane & 3) & lane >> 2) & 1) != 0) != is_negated(64 * (lane & 3));
    const word early =
        pack_halves(1.0F / 16, (lane & 4) != 0 ? -1.0F / 16 : 1.0F / 16) ^ (is_negative ? both_signs : 0);
    const word late = early ^ 0x80000000;  // Of a step's four columns, only the last is negated.
    TGRAPH_UNROLL
    for (int step = 0; step < 16; ++step) {
      TGRAPH_UNROLL
      for (int half = 0; half < 2; ++half) {
        const word signs = is_negated(4 * step) ? both_signs : 0;
        const uint2 rows = multiply_in_halves(fragments.squares[step], early ^ signs, late ^ signs ^ half * both_signs);
        pairs_[step][2 * half] = pair_from_bits(rows.x);
        pairs_[step][2 * half + 1] = pair_from_bits(rows.y);
      }
    }
    TGRAPH_UNROLL
    for (int bit = 1; bit < 16; bit *= 2) {
      TGRAPH_UNROLL
      for (int i = 0; i < 64; ++i) {
        if ((i / 4 & bit) != 0) continue;
        __half2& low = pairs_[i / 4][i % 4];
        __half2& high = pairs_[i / 4 + bit][i % 4];
        const __half2 difference = __hsub2(low, high);
        low = __hadd2(low, high);
        high = difference;
      }
    }
  }

  /// Of this lane's part of its upper row, or of its lower one.
  TGRAPH_DEVICE float largest(int lower) const {
    __half2 found{};
    TGRAPH_UNROLL
    for (int i = 0; i < 32; ++i) found = __hmax2_nan(found, __habs2(pairs_[i / 2][i % 2 * 2 + lower]));
    return max_or_nan(__low2float(found), __high2float(found));
  }

  /// The scale is the square of `root`, as it may be too large for a half.
  TGRAPH_DEVICE uint4 piece(int lower, int chunk, __half2 root) const {
    const auto codes = [&](__half2 pair) {
      return bits_of_pair(__hfma2(__hmul2(pair, root), root, __float2half2_rn(1536)));
    };
    const auto four = [&](int step) {
      return __byte_perm(codes(pairs_[step][lower]), codes(pairs_[step][2 + lower]), 0x6240);
    };
    return {four(4 * chunk), four(4 * chunk + 1), four(4 * chunk + 2), four(4 * chunk + 3)};
  }

 private:
  static constexpr word both_signs = 0x80008000;

  __half2 pairs_[16][4];  ///< As a `weight_tile` has them.
};

/// The warps take the tiles in turn, forwards for the scales, and back again for the codes.
template <int = 0>
__global__ void __launch_bounds__(32 * converting_warps, 2)
    convert_to_integers(const __grid_constant__ converted_projection stage, byte* to) {
  using layout = formats::tile<formats::fp8>;
  const int lane = threadIdx.x % 32;
  const int warp = warp_index();
  const panel weights = stage.start_panel();
  const int tiles = stage.core.layout.column_tiles;
  __shared__ float largest[converting_warps][formats::tile_rows];
  const int row = lane >> 2;
  to += stage.first_tile() * layout::bytes;

  row_values found{};
  __half2 roots[2] = {};
  const auto agree_on_scales = [&] {
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower)
      if (const float most = warp_max_or_nan<1, 2>(found[lower]); (lane & 3) == 0)
        largest[warp][8 * lower + row] = most;
    __syncthreads();
    wait_for_previous_kernel();
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      float most = 0;
      TGRAPH_UNROLL
      for (const auto& of_warp : largest) most = max_or_nan(most, of_warp[8 * lower + row]);
      roots[lower] = __half2half2(__float2half_rz(sqrtf(127 / max_or_nan(most, 0x1p-24F))));
    }
  };

  const int last = (tiles - 1) / converting_warps;
  TGRAPH_ROLLED  // Every format's unpacking is in here.
  for (int turn = 0; turn <= 2 * last; ++turn) {
    const int index = (last - abs(turn - last)) * converting_warps + warp;
    const rotated_tile tile(weights, lesser(index, tiles - 1), stage.books, opaque(lane));
    if (turn <= last) found = {{max_or_nan(found[0], tile.largest(0)), max_or_nan(found[1], tile.largest(1))}};
    if (turn == last) agree_on_scales();
    if (turn < last || index >= tiles) continue;
    byte* own = to + index * layout::bytes;
    TGRAPH_UNROLL
    for (int i = 0; i < 8; ++i)
      at<uint4>(own, formats::slab_offset(row + i % 2 * 8, i / 2 * 64 + (lane & 3) * 16)) =
          tile.piece(i % 2, i / 2, roots[i % 2]);
    const float root = __low2float((lane & 1) != 0 ? roots[1] : roots[0]);
    at<float>(own, layout::scale_offset(row + lane % 2 * 8, lane >> 1 & 1)) = reciprocal(root * root);
  }
}

}  // namespace tgraph::gpu::detail
