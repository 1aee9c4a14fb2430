#pragma once

#include <tgraph/cuda/device/e4m3.cuh>
#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/direct/rotation.cuh>
#include <tgraph/cuda/matmul/prefill_shapes.hpp>

namespace tgraph::gpu::detail {

/// How a projection finds its input. All but the first can be read by fours.
enum class input_form { strided, floats, bfloats };

inline input_form form_of_input(const projection_core& stage, const launcher& launch) {
  if (launch.form_given_to(&stage) == result_form::bfloats) return input_form::bfloats;
  return stage.layout.has_plain_input ? input_form::floats : input_form::strided;
}

/// Zeros past the end.
TGRAPH_DEVICE float4 read_four_inputs(const projection_input& input, input_form form, const input_row& from,
                                      int column) {
  if (column >= input.columns) return {};
  if (form == input_form::bfloats) {
    const uint2 four = reinterpret_cast<const uint2*>(input.x.row(from.token))[column / 4];
    return {unpack_bfloats(four.x).x, unpack_bfloats(four.x).y, unpack_bfloats(four.y).x, unpack_bfloats(four.y).y};
  }
  if (form == input_form::floats)
    return *reinterpret_cast<const float4*>(input.x.row(from.token) + from.offset + column);
  const auto one = [&](int i) {
    return column + i < input.columns ? *input.x.at(from.token, from.offset + column + i) : 0;
  };
  return {one(0), one(1), one(2), one(3)};
}

/// A step of an input's row, with its gain: four columns from each quarter of a tile. Half a warp has a tile.
template <element_type Type> struct input_step {
  /// Values are scaled so that the largest is this. For halves, that leaves the most range below it.
  static constexpr float largest = Type == element_type::halves ? 16384
                                   : Type == element_type::e4m3 ? formats::largest_e4m3
                                                                : 127;
  static constexpr float growth = Type == element_type::integers ? rotation_growth : 1;

  float4 quarters[4];

  /// A whole warp calls it. Adds to the row's sum of squares, and raises its largest magnitude.
  static TGRAPH_DEVICE input_step read(const projection_input& input, input_form form, const input_row& from, int step,
                                       float2& totals) {
    const auto column = [step](int t) { return step / 16 * formats::tile_columns + 64 * t + step % 16 * 4; };
    input_step found;
    TGRAPH_UNROLL
    for (int t = 0; t < 4; ++t) found.quarters[t] = read_four_inputs(input, form, from, column(t));
    TGRAPH_UNROLL
    for (int t = 0; t < 4; ++t) {
      float4& x = found.quarters[t];
      totals.x += sum(x * x);
      if (input.gain != nullptr && column(t) < input.columns)
        x = x * __ldg(reinterpret_cast<const float4*>(input.gain + column(t)));
    }
    if constexpr (Type == element_type::integers) rotate_tile(found.quarters);
    TGRAPH_UNROLL
    for (const float4 x : found.quarters) totals.y = max_or_nan(totals.y, largest_magnitude(x));
    return found;
  }

  TGRAPH_DEVICE void store(const matmul_input& to, int row, int step, float scale) const {
    const auto store_piece = [&](int index, auto word_of) {
      at<uint4>(to.piece(row, index), 0) = {word_of(0), word_of(1), word_of(2), word_of(3)};
    };
    if constexpr (Type == element_type::halves) {
      store_piece(2 * step, [&](int t) { return pack_halves(quarters[t].x * scale, quarters[t].z * scale); });
      store_piece(2 * step + 1, [&](int t) { return pack_halves(quarters[t].y * scale, quarters[t].w * scale); });
    } else if constexpr (Type == element_type::integers) {
      store_piece(step, [&](int i) { return pack_integers(quarters[i], scale); });
    } else {
      TGRAPH_UNROLL
      for (int t = 0; t < 4; ++t) {
        const int place = formats::tile<formats::fp8>::place(64 * t + step % 16 * 4);
        const float4 x = quarters[t] * scale;
        at<word>(to.piece(row, (step & -16) + place / 16), place % 16) = pack_e4m3({x.x, x.z, x.y, x.w});
      }
    }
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
template <element_type Type>
TGRAPH_DEVICE void prepare_row(const projection_input& input, input_form form,
                               const std::derived_from<matmul_input> auto& to) {
  using step_type = input_step<Type>;
  const input_row from = to.source(blockIdx.x);
  const int steps = round_up(input.columns, formats::tile_columns) / 16;
  const int own = threadIdx.x;
  const int stride = blockDim.x;

  const bool is_plain = form != input_form::strided;
  float2 totals{};
  const int first_later = is_plain ? kept_steps * stride : 0;
  TGRAPH_ROLLED
  for (int first = first_later; first < steps; first += stride) step_type::read(input, form, from, first + own, totals);
  step_type kept[kept_steps] = {};
  const auto keep = [&](input_form known) TGRAPH_INLINE {  // Without branches, their loads overlap.
    TGRAPH_UNROLL
    for (int i = 0; i < kept_steps; ++i) kept[i] = step_type::read(input, known, from, own + i * stride, totals);
  };
  if (form == input_form::floats) keep(input_form::floats);
  if (form == input_form::bfloats) keep(input_form::bfloats);

  totals = sum_and_largest_in_block(totals);
  const float scale = step_type::largest / max_or_nan(totals.y, 1e-30F);
  if (own == 0) to.factors[from.row] = norm_factor(input, totals.x) / (scale * step_type::growth);

  TGRAPH_UNROLL
  for (int i = 0; i < kept_steps; ++i)
    if (is_plain && own + i * stride < steps) kept[i].store(to, from.row, own + i * stride, scale);
  TGRAPH_ROLLED
  for (int first = first_later; first < steps; first += stride) {
    const step_type later = step_type::read(input, form, from, first + own, totals);
    if (first + own < steps) later.store(to, from.row, first + own, scale);
  }
}

template <element_type Type, std::derived_from<matmul_input> Input>
__global__ void __launch_bounds__(most_preparing_threads, 2)
    prepare_rows(const __grid_constant__ projection_input input, input_form form, Input to) {
  wait_for_previous_kernel();
  prepare_row<Type>(input, form, to);
}

/// Where a projection has its input, unless it is short or stream-K.
inline matmul_input long_input_of(const projection_core& stage, const launcher& launch) {
  return {stage.scratch + split_k_bytes(launch.gpu), launch.tokens};
}

template <std::derived_from<matmul_input> Input>
void prepare_matmul_input(const projection_core& stage, const Input& to, int rows, const launcher& launch) {
  using enum element_type;
  const element_type type = stage.input_elements(launch.tokens);
  const auto kernel = type == halves ? prepare_rows<halves, Input>
                      : type == e4m3 ? prepare_rows<e4m3, Input>
                                     : prepare_rows<integers, Input>;
  launch(kernel, {dim3(rows), preparing_threads(stage)}, stage.input, form_of_input(stage, launch), to);
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void prepare_matmul_input(const projection_core&, const matmul_input&, int, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
