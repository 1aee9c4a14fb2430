#pragma once

#include <tgraph/cuda/matmul/half_scale.cuh>
#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>

// Writes the input of a stream-K product as halves.
namespace tgraph::gpu::detail {

/// The short kernels around a product have a warp for each tile of each row. A block fits beside the product's.
struct tile_warps {
  static constexpr int each = 4;

  static launch_shape shape(int tiles, int blocks_a_multiprocessor, const device_limits& gpu) {
    return {dim3(lesser(divide_up(tiles, each), blocks_a_multiprocessor * gpu.multiprocessors)), 32 * each};
  }

  /// Calls `visit(row, tile)`.
  static TGRAPH_DEVICE void for_each(int rows, int tiles, std::invocable<int, int> auto visit) {
    TGRAPH_ROLLED
    for (int item = blockIdx.x * each + warp_index(); item < rows * tiles; item += each * gridDim.x) {
      const int row = small_quotient(item, tiles);
      visit(row, item - row * tiles);
    }
  }

  /// A lane has two runs of four values in a tile. This is where one starts.
  static TGRAPH_DEVICE int column(int tile, int run) {
    return tile * formats::tile_columns + (threadIdx.x & 16) * 8 + run * 64 + threadIdx.x % 16 * 4;
  }
};

/// Zeros past the end, and ones if there is no norm.
TGRAPH_DEVICE float4 gain_at(const projection_input& input, int column) {
  if (input.gain == nullptr) return {1, 1, 1, 1};
  return column < input.columns ? load_constant(input.gain + column) : float4{};
}

/// A warp writes a tile of a row.
TGRAPH_DEVICE void write_tile(const tiled_input& to, int row, int tile, const float4 (&x)[2],
                              const float4 (&gains)[2]) {
  const int lane = threadIdx.x % 32;
  const float4 first = x[0] * gains[0];
  const float4 second = x[1] * gains[1];
  const word largest = __float_as_uint(fmaxf(largest_magnitude(first), largest_magnitude(second)));
  const half_scale fitting(__reduce_max_sync(all_lanes, largest),
                           -48);  // The sums are scaled too, and must stay finite.
  const float scale = fitting.factor();

  byte* group = to.group(tile, row) + lane / 16 * 8;
  at<uint2>(group, matmul_input::offset(row % 8, lane % 16 * 2)) = {pack_halves(first.x * scale, first.z * scale),
                                                                    pack_halves(second.x * scale, second.z * scale)};
  at<uint2>(group, matmul_input::offset(row % 8, lane % 16 * 2 + 1)) = {
      pack_halves(first.y * scale, first.w * scale), pack_halves(second.y * scale, second.w * scale)};
  const float squares = warp_sum(sum(x[0] * x[0]) + sum(x[1] * x[1]));
  if (lane != 0) return;
  to.factors[tile * to.rows + row] = fitting.inverse();
  to.squares[row * to.column_tiles + tile] = squares;
}

/// For a value that is known to fit a half, in a stage's input that has no norm.
TGRAPH_DEVICE void write_value(const tiled_input& to, int row, int column, float value) {
  const int tile = column >> 8;
  const int piece = (column & 60) / 2 + (column & 1);
  const int in_piece = (column & 128) / 16 + (column & 64) / 16 + (column & 2);
  at<__half>(to.group(tile, row), matmul_input::offset(row % 8, piece) + in_piece) =
      __float2half_rn(clamp_to_half(value));
  if (column % formats::tile_columns == 0) to.factors[tile * to.rows + row] = 1;
}

/// A row is a token, or with experts each of its `used` choices, whose inputs are `input_stride` apart.
template <int = 0>
__global__ void __launch_bounds__(32 * tile_warps::each)
    prepare_tiles(const __grid_constant__ projection_input input, input_form form,
                  const __grid_constant__ stream_k_plan plan, int used, int input_stride) {
  plan.is_sorted() ? wait_for_previous_kernel()
                   : wait_behind_next_kernel();  // The product reads the sorted blocks early.
  tile_warps::for_each(plan.tokens * used, plan.column_tiles, [&](int choice, int tile) {
    const int token = small_quotient(choice, used);
    const input_row from{token, (choice - token * used) * input_stride,
                         plan.is_sorted() ? __ldcg(plan.experts.rows + choice) : choice};
    float4 x[2];
    float4 gains[2];
    TGRAPH_UNROLL
    for (int run = 0; run < 2; ++run) {
      x[run] = read_four_inputs(input, form, from, tile_warps::column(tile, run));
      gains[run] = gain_at(input, tile_warps::column(tile, run));
    }
    write_tile(plan.input, from.row, tile, x, gains);
  });
}

}  // namespace tgraph::gpu::detail
