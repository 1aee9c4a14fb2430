#pragma once

#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/matmul/records.hpp>
#include <tgraph/cuda/matmul/routing/route_scores.cuh>

namespace tgraph::gpu::detail {

/// Lane `r` has a token's choice number `r`.
struct lane_choice {
  int expert = 0;
  float logit = 0;  ///< Or its score.
  float factor = 1;
};

template <int Each, bool IsPlain, bool IsScored>
TGRAPH_DEVICE lane_choice choose_among(const parameters<ops::route>& stage, const warp_context auto& context,
                                       auto announce) {
  const auto expert = [&](int i) { return 32 * i + context.lane; };
  const int experts = stage.experts;
  const int used = stage.used;
  const float* row = stage.logits.row(context.token);
  const auto bias_of = [&](int index) {
    return __ldg(stage.rule.bias + lesser(index, experts - 1) * stage.rule.bias_stride);
  };
  const auto factor_of = [&](int index) {
    return __ldg(stage.rule.factors + lesser(index, experts - 1) * stage.rule.factor_stride);
  };
  constexpr bool reads_early = IsScored && Each <= 4;  // More would not fit the registers.
  float biases[Each] = {};
  float factors[Each] = {};
  TGRAPH_UNROLL
  for (int i = 0; reads_early && i < Each; ++i) {
    biases[i] = bias_of(expert(i));
    factors[i] = factor_of(expert(i));
  }
  auto logits = read<float, Each>(context, [&](int i) {
    return IsPlain ? load_source{row + expert(i), expert(i) < experts, false}
                   : source_in(stage.logits, context.token, opaque(expert(i)), expert(i) < experts);
  });
  if constexpr (IsScored) turn_into_scores(logits.values, stage, context.lane);
  int keys[Each];
  TGRAPH_UNROLL
  for (int i = 0; i < Each; ++i)
    keys[i] = expert(i) < experts
                  ? key_of(IsScored ? logits[i] + (reads_early ? biases[i] : bias_of(expert(i))) : logits[i])
                  : no_key;
  if (IsScored && stage.rule.groups > 1) drop_weak_groups(keys, stage, context.lane);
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
    for (int i = 0; i < Each; ++i) keys[i] = expert(i) == best ? no_key : keys[i];
    if (context.lane == rank) own = {best, __int_as_float(ordered(highest))};
  }
  TGRAPH_UNROLL
  for (int i = 0; IsScored && i < Each; ++i) {
    const float score = __shfl_sync(all_lanes, logits[i], own.expert & 31);
    const float factor = reads_early ? __shfl_sync(all_lanes, factors[i], own.expert & 31) : 1;
    if (own.expert >> 5 == i) own = {own.expert, score, factor};
  }
  if (IsScored && !reads_early) own.factor = factor_of(own.expert);
  return own;
}

/// A whole warp calls it. `announce(rank, expert)` hears of each choice as it is made.
template <bool MayBeScored>
TGRAPH_DEVICE lane_choice choose_experts(const parameters<ops::route>& stage, const warp_context auto& context,
                                         std::invocable<int, int> auto announce) {
  const bool is_plain = stage.logits.layout.is_dense() && stage.logits.token_stride != 0;
  if constexpr (MayBeScored) {
    if (stage.is_scored && is_plain && stage.experts <= 128)
      return choose_among<4, true, true>(stage, context, announce);
    if (stage.is_scored) return choose_among<most_experts / 32, false, true>(stage, context, announce);
  }
  if (is_plain && stage.experts <= 128) return choose_among<4, true, false>(stage, context, announce);
  if (is_plain && stage.experts <= 256) return choose_among<8, true, false>(stage, context, announce);
  return choose_among<most_experts / 32, false, false>(stage, context, announce);
}

template <bool MayBeScored>
TGRAPH_DEVICE void write_choices(const parameters<ops::route>& stage, const warp_context auto& context,
                                 lane_choice own) {
  const bool is_scored = MayBeScored && stage.is_scored;
  const float top = __shfl_sync(all_lanes, own.logit, 0);
  const float weight = context.lane >= stage.used ? 0 : is_scored ? own.logit : __expf(own.logit - top);
  const float total = warp_sum(weight);
  if (context.lane >= stage.used) return;
  context.write(stage.chosen, context.lane, static_cast<float>(own.expert));
  context.write(stage.weights, context.lane,
                is_scored ? weight * own.factor * stage.rule.scale * reciprocal(stage.rule.divisor(total))
                          : weight * reciprocal(total));
}

template <bool MayBeScored>
TGRAPH_DEVICE void route_token(const parameters<ops::route>& stage, const warp_context auto& context) {
  write_choices<MayBeScored>(stage, context,
                             choose_experts<MayBeScored>(stage, context, [](int /*rank*/, int /*expert*/) {}));
}

/// A warp for each token.
template <bool IsScored>
__global__ void __launch_bounds__(32)
    route_tokens(const __grid_constant__ parameters<ops::route> stage, const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  route_token<IsScored>(stage, token_context{step});
}

template <operation Op>
  requires std::derived_from<Op, ops::any_route>
struct body<Op> {
  using record = detail::record<Op>;

  static constexpr bool is_scored = std::same_as<Op, ops::scored_route>;

  static void launch(const parameters<ops::route>& stage, const launcher& launch) {
    launch(route_tokens<is_scored>, {dim3(launch.tokens), 32}, stage, launch.step);
  }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    if (context.block == 0 && context.warp == 0) route_token<is_scored>(stage, context);
  }
};

}  // namespace tgraph::gpu::detail
