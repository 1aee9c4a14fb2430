#pragma once

#include <tgraph/cuda/matmul/decode/small_batch_layout.hpp>
#include <tgraph/cuda/matmul/matmul_input.cuh>

// The inputs of a projection of a few tokens, as halves. Every block needs all of them, and converting costs more than
// passing them on, so each tile of each token is converted once, into the stage's scratch.
namespace tgraph::gpu::detail {

/// One tile of every token.
struct small_batch_inputs {
  static constexpr int pieces = 8;

  /// The right operands of two steps of `tile_fragments`, as the lanes of a product hold them.
  float4 halves[most_decode_tokens / small_batch_layout::group_tokens][pieces][32];
  /// The power of two that undoes a token's scaling, and its sum of squares.
  float4 statistics[most_decode_tokens];

  static TGRAPH_DEVICE small_batch_inputs& of(const projection_core& stage, int tile) {
    return reinterpret_cast<small_batch_inputs*>(stage.scratch)[tile];
  }
};
static_assert(sizeof(small_batch_inputs) == small_batch_layout::scratch_bytes_a_tile);

/// A warp for each task.
TGRAPH_DEVICE void convert_batch_input(const projection_core& stage, const warp_context auto& context, int tokens,
                                       int task) {
  const int tile = small_quotient(task, tokens);
  const int token = task - tile * tokens;
  const projection_input& input = stage.input;
  const auto column = [&](int half) { return tile * formats::tile_columns + context.lane * 8 + half * 4; };
  float4 gains[2];
  TGRAPH_UNROLL
  for (int half = 0; half < 2; ++half)
    gains[half] = input.gain != nullptr && column(half) < input.columns ? load_constant(input.gain + column(half))
                                                                        : float4{1, 1, 1, 1};
  auto x = read<float4, 2>(context, [&](int half) {
    return load_source{input.x.row(token) + column(half), column(half) < input.columns, false};
  });

  const float4 early = x[0] * gains[0];
  const float4 late = x[1] * gains[1];
  const float largest = fmaxf(1e-30F, fmaxf(largest_magnitude(early), largest_magnitude(late)));
  const float factor = __uint_as_float(__reduce_max_sync(all_lanes, __float_as_uint(largest)) & 0x7f800000U) *
                       (1 / input_step<element_type::halves>::largest);
  const float scale = reciprocal(factor);
  const word rounding = context.is_persistent() ? 2 : 0;  // For the bits that a tag takes.
  const auto pack = [&](float low, float high) {
    return __uint_as_float(__vadd2(pack_halves(low * scale, high * scale), rounding));
  };
  small_batch_inputs& to = small_batch_inputs::of(stage, tile);
  context.publish(&to.halves[token >> 3][context.lane & 7][(token & 7) * 4 + (context.lane >> 3)].x,
                  float4{pack(early.x, early.z), pack(early.y, early.w), pack(late.x, late.z), pack(late.y, late.w)});
  const float squares = input.gain != nullptr ? warp_sum(sum(x[0] * x[0] + x[1] * x[1])) : 0;
  if (context.lane == 0) context.publish(&to.statistics[token].x, float4{factor, squares});
}

}  // namespace tgraph::gpu::detail
