#pragma once

#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/matmul/records.hpp>

namespace tgraph::gpu::detail {

/// Lane `r` has a token's choice number `r`.
struct lane_choice {
  int expert = 0;
  float logit = 0;
};

/// Bits that order as the floats do. Applied to those bits, it gives the floats' back.
TGRAPH_DEVICE int ordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }

template <int Each, bool IsPlain>
TGRAPH_DEVICE lane_choice choose_among(const parameters<ops::route>& stage, const warp_context auto& context,
                                       auto announce) {
  constexpr int taken = -0x7fffffff - 1;
  const auto expert = [&](int i) { return 32 * i + context.lane; };
  const int experts = stage.experts;
  const int used = stage.used;
  const float* row = stage.logits.row(context.token);
  auto logits = read<float, Each>(context, [&](int i) {
    return IsPlain ? load_source{row + expert(i), expert(i) < experts, false}
                   : source_in(stage.logits, context.token, expert(i), expert(i) < experts);
  });
  int keys[Each];
  TGRAPH_UNROLL
  for (int i = 0; i < Each; ++i)
    keys[i] = expert(i) < experts ? ordered(__float_as_int(fmaxf(logits[i], -3e38F) + 0.0F)) : taken;
  lane_choice own;
  TGRAPH_ROLLED
  for (int rank = 0; rank < used; ++rank) {
    int top = keys[0];
    TGRAPH_UNROLL
    for (int i = 1; i < Each; ++i) top = max(top, keys[i]);
    int best = most_experts;
    TGRAPH_UNROLL
    for (int i = Each - 1; i >= 0; --i) best = keys[i] == top ? expert(i) : best;
    const int highest = __reduce_max_sync(all_lanes, top);
    best = __reduce_min_sync(all_lanes, top == highest ? best : most_experts);
    announce(rank, best);
    TGRAPH_UNROLL
    for (int i = 0; i < Each; ++i) keys[i] = expert(i) == best ? taken : keys[i];
    if (context.lane == rank) own = {best, __int_as_float(ordered(highest))};
  }
  return own;
}

/// A whole warp calls it. `announce(rank, expert)` hears of each choice as it is made.
TGRAPH_DEVICE lane_choice choose_experts(const parameters<ops::route>& stage, const warp_context auto& context,
                                         std::invocable<int, int> auto announce) {
  const bool is_plain = stage.logits.layout.is_dense() && stage.logits.token_stride != 0;
  if (is_plain && stage.experts <= 128) return choose_among<4, true>(stage, context, announce);
  if (is_plain && stage.experts <= 256) return choose_among<8, true>(stage, context, announce);
  return choose_among<most_experts / 32, false>(stage, context, announce);
}

TGRAPH_DEVICE lane_choice choose_experts(const parameters<ops::route>& stage, const warp_context auto& context) {
  return choose_experts(stage, context, [](int /*rank*/, int /*expert*/) {});
}

TGRAPH_DEVICE void write_choices(const parameters<ops::route>& stage, const warp_context auto& context,
                                 lane_choice own) {
  const float top = __shfl_sync(all_lanes, own.logit, 0);
  const float weight = context.lane < stage.used ? __expf(own.logit - top) : 0;
  const float total = warp_sum(weight);
  if (context.lane >= stage.used) return;
  context.write(stage.chosen, context.lane, static_cast<float>(own.expert));
  context.write(stage.weights, context.lane, weight * reciprocal(total));
}

/// A warp for each token.
template <int = 0>
__global__ void __launch_bounds__(32)
    route_tokens(const __grid_constant__ parameters<ops::route> stage, const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  const token_context context{step};
  write_choices(stage, context, choose_experts(stage, context));
}

template <operation Op>
  requires std::same_as<Op, ops::route>
struct body<Op> {
  using record = detail::record<Op>;

  static void launch(const parameters<Op>& stage, const launcher& launch) {
    launch(route_tokens<>, {dim3(launch.tokens), 32}, stage, launch.step);
  }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    if (context.block == 0 && context.warp == 0) write_choices(stage, context, choose_experts(stage, context));
  }
};

}  // namespace tgraph::gpu::detail
