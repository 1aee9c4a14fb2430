#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/prefill_shapes.hpp>

namespace tgraph::gpu::detail {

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

/// A step of an input's row, with its gain: four columns from each quarter of a tile.
struct input_step {
  float4 quarters[4];

  /// Adds to the row's sum of squares, and raises its largest magnitude.
  static TGRAPH_DEVICE input_step read(const projection_input& input, bool is_plain, const input_row& from, int step,
                                       float2& totals) {
    const auto column = [step](int t) { return step / 16 * formats::tile_columns + 64 * t + step % 16 * 4; };
    input_step found;
    TGRAPH_UNROLL
    for (int t = 0; t < 4; ++t) found.quarters[t] = read_four_inputs(input, is_plain, from, column(t));
    TGRAPH_UNROLL
    for (int t = 0; t < 4; ++t) {
      float4& x = found.quarters[t];
      totals.x += sum(x * x);
      if (input.gain != nullptr && column(t) < input.columns)
        x = x * __ldg(reinterpret_cast<const float4*>(input.gain + column(t)));
      totals.y = fmaxf(totals.y, largest_magnitude(x));
    }
    return found;
  }

  TGRAPH_DEVICE void store(const std::derived_from<matmul_input> auto& to, int row, int step, float scale) const {
    const auto even = [&](int t) { return pack_halves(quarters[t].x * scale, quarters[t].z * scale); };
    const auto odd = [&](int t) { return pack_halves(quarters[t].y * scale, quarters[t].w * scale); };
    byte* group = to.group(step / 16, row / 8);
    at<uint4>(group, matmul_input::offset(row % 8, step % 16 * 2)) = {even(0), even(1), even(2), even(3)};
    at<uint4>(group, matmul_input::offset(row % 8, step % 16 * 2 + 1)) = {odd(0), odd(1), odd(2), odd(3)};
  }
};

inline constexpr int most_preparing_threads = 512;
inline constexpr int kept_steps = 2;

inline int preparing_threads(const projection_core& stage) {
  return lesser(round_up(16 / kept_steps * stage.layout.column_tiles, 32), most_preparing_threads);
}

/// CUB's reductions need a block's size at compile time.
TGRAPH_DEVICE float2 sum_and_largest_in_block(float2 own) {
  __shared__ float2 of_warps[most_preparing_threads / 32];
  own = {warp_sum(own.x), warp_max_or_nan(own.y)};
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = own;
  __syncthreads();
  own = 32 * (threadIdx.x % 32) < blockDim.x ? of_warps[threadIdx.x % 32] : float2{};
  return {warp_sum(own.x), warp_max_or_nan(own.y)};
}

TGRAPH_DEVICE float norm_factor(const projection_input& input, float squares) {
  return input.gain != nullptr ? rsqrtf(squares / input.columns + input.epsilon) : 1;
}

/// A block takes a row. The scale depends on the whole row, so a thread keeps its first steps until that is known, and
/// reads any others twice.
TGRAPH_DEVICE void prepare_row(const projection_input& input, bool is_plain,
                               const std::derived_from<matmul_input> auto& to) {
  const input_row from = to.source(blockIdx.x);
  const int steps = round_up(input.columns, formats::tile_columns) / 16;
  const int first = threadIdx.x;
  const int stride = blockDim.x;

  float2 totals{};
  const int first_later = first + (is_plain ? kept_steps * stride : 0);
  TGRAPH_ROLLED
  for (int step = first_later; step < steps; step += stride) input_step::read(input, is_plain, from, step, totals);
  input_step kept[kept_steps] = {};
  TGRAPH_UNROLL
  for (int i = 0; i < kept_steps; ++i)
    if (is_plain) kept[i] = input_step::read(input, true, from, first + i * stride, totals);

  totals = sum_and_largest_in_block(totals);
  const float scale = largest_scaled_input / fmaxf(totals.y, 1e-30F);
  if (first == 0) to.factors[from.row] = norm_factor(input, totals.x) / scale;

  TGRAPH_UNROLL
  for (int i = 0; i < kept_steps; ++i)
    if (is_plain && first + i * stride < steps) kept[i].store(to, from.row, first + i * stride, scale);
  TGRAPH_ROLLED
  for (int step = first_later; step < steps; step += stride)
    input_step::read(input, is_plain, from, step, totals).store(to, from.row, step, scale);
}

template <std::derived_from<matmul_input> Input>
__global__ void __launch_bounds__(most_preparing_threads, 2)
    prepare_rows(const __grid_constant__ projection_input input, bool is_plain, Input to) {
  wait_for_previous_kernel();
  prepare_row(input, is_plain, to);
}

/// Where a projection has its input, unless it is short or stream-K.
inline matmul_input long_input_of(const projection_core& stage, const launcher& launch) {
  return {stage.scratch + split_k_bytes(launch.gpu), launch.tokens};
}

template <std::derived_from<matmul_input> Input>
void prepare_matmul_input(const projection_core& stage, const Input& to, int rows, const launcher& launch) {
  launch(prepare_rows<Input>, {dim3(rows), preparing_threads(stage)}, stage.input, stage.layout.has_plain_input, to);
}

}  // namespace tgraph::gpu::detail
