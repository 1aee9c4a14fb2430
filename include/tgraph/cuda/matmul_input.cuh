#pragma once

#include <tgraph/cuda/launcher.cuh>
#include <tgraph/formats/tile.hpp>
#include <tgraph/stages/projection.hpp>

#include <cub/block/block_reduce.cuh>

namespace tgraph::gpu::detail {

/// A row of a projection's input: where in which token's values it starts, and where it goes.
struct input_row {
  int token;
  int offset;
  int row;
};

/// The inputs of a projection of several tokens, as the right operands of tensor-core products: 8 by 8 matrices of
/// halves, tokens by columns, in the order of `tile_fragments`. A token's values are scaled to fit a half, and the
/// factor that undoes this also finishes the norm.
struct matmul_input {
  static constexpr int group_tokens = 8;
  static constexpr int group_bytes = group_tokens * formats::tile_columns * 2;

  float* factors;
  byte* halves;  ///< [column tile][group], each laid out by `offset`.
  int groups;

  /// Kernels read whole blocks of tokens, and ignore what they compute from the spare ones.
  static constexpr int padding_tokens = 256;

  static std::size_t bytes(int tokens, int column_tiles) {
    return factor_bytes(tokens) +
           (std::size_t{1} * column_tiles * divide_up(tokens, group_tokens) + padding_tokens / group_tokens) *
               group_bytes;
  }

  matmul_input(byte* scratch, int tokens)
      : factors(reinterpret_cast<float*>(scratch)),
        halves(scratch + factor_bytes(tokens)),
        groups(divide_up(tokens, group_tokens)) {}

  TGRAPH_DEVICE input_row source(int index) const { return {index, 0, index}; }

  /// Where a token's piece of eight halves is in its group. A step is two pieces. Warp groups read this order directly.
  static TGRAPH_DEVICE int offset(int token, int piece) {
    return piece / 8 * 1024 + token * 128 + (piece % 8 ^ token) * 16;
  }

  TGRAPH_DEVICE void store_step(int token, int step, uint4 even, uint4 odd) const {
    byte* to = group(step / 16, token / 8);
    at<uint4>(to, offset(token % 8, step % 16 * 2)) = even;
    at<uint4>(to, offset(token % 8, step % 16 * 2 + 1)) = odd;
  }

  TGRAPH_DEVICE byte* group(int column_tile, int index) const {
    return halves + (static_cast<std::size_t>(column_tile) * groups + index) * group_bytes;
  }

 private:
  static std::size_t factor_bytes(int tokens) { return round_up(tokens, 256) * sizeof(float); }
};

/// Zeros past the end.
TGRAPH_DEVICE float4 read_four_inputs(const projection_input& input, bool is_plain, const input_row& from, int column) {
  if (column >= input.columns) return {};
  if (is_plain) return *reinterpret_cast<const float4*>(input.x.row(from.token) + from.offset + column);
  const auto one = [&](int i) {
    return column + i < input.columns ? *input.x.at(from.token, from.offset + column + i) : 0;
  };
  return {one(0), one(1), one(2), one(3)};
}

/// Values are scaled so that the largest is this, which leaves halves the most range below it.
inline constexpr float largest_scaled_input = 16384;

inline constexpr int preparing_threads = 256;

/// A block for each row. A thread makes a step: four columns from each quarter of a tile.
template <std::derived_from<matmul_input> Input = matmul_input>
__global__ void __launch_bounds__(preparing_threads)
    prepare_matmul_input(const __grid_constant__ projection_input input, bool is_plain, Input to) {
  wait_for_previous_kernel();
  const input_row from = to.source(blockIdx.x);
  const auto read_four = [&](int column) { return read_four_inputs(input, is_plain, from, column); };
  const auto with_gain = [&](float4 x, int column) {
    return input.gain != nullptr && column < input.columns
               ? x * __ldg(reinterpret_cast<const float4*>(input.gain + column))
               : x;
  };

  float2 totals{};  // The sum of squares, and the largest magnitude.
#pragma unroll 4
  for (int column = 4 * threadIdx.x; column < input.columns; column += 4 * preparing_threads) {
    const float4 x = read_four(column);
    totals = {totals.x + sum(x * x), fmaxf(totals.y, largest_magnitude(with_gain(x, column)))};
  }
  using reduction = cub::BlockReduce<float2, preparing_threads>;
  __shared__ typename reduction::TempStorage storage;
  __shared__ float shared_scale;
  totals = reduction(storage).Reduce(totals, [](float2 a, float2 b) { return float2{a.x + b.x, fmaxf(a.y, b.y)}; });
  if (threadIdx.x == 0) {
    const float scale = shared_scale = largest_scaled_input / fmaxf(totals.y, 1e-30F);
    to.factors[from.row] = (input.gain != nullptr ? rsqrtf(totals.x / input.columns + input.epsilon) : 1) / scale;
  }
  __syncthreads();

  for (int step = threadIdx.x; step < round_up(input.columns, formats::tile_columns) / 16; step += preparing_threads) {
    word even[4];
    word odd[4];
    TGRAPH_UNROLL
    for (int t = 0; t < 4; ++t) {
      const int column = step / 16 * formats::tile_columns + 64 * t + step % 16 * 4;
      const float4 x = with_gain(read_four(column), column) * shared_scale;
      even[t] = pack_halves(x.x, x.z);
      odd[t] = pack_halves(x.y, x.w);
    }
    to.store_step(from.row, step, {even[0], even[1], even[2], even[3]}, {odd[0], odd[1], odd[2], odd[3]});
  }
}

}  // namespace tgraph::gpu::detail
