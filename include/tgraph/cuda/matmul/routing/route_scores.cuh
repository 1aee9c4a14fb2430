#pragma once

#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/ops/activations.hpp>
#include <tgraph/plan/stages/experts.hpp>

// A warp's part in `ops::scored_route`. Lane `l` holds experts `l`, `l + 32` and so on.
namespace tgraph::gpu::detail {

/// Bits that order as the floats do. Applied to those bits, it gives the floats' back.
TGRAPH_DEVICE int ordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }

/// What experts are chosen by. NaN counts as least.
TGRAPH_DEVICE int key_of(float value) { return ordered(__float_as_int(fmaxf(value, -3e38F) + 0.0F)); }

/// The key of an expert that can no longer be chosen.
inline constexpr int no_key = -0x7fffffff - 1;

template <int Each>
TGRAPH_DEVICE void turn_into_scores(float (&logits)[Each], const parameters<ops::route>& stage, int lane) {
  float top = -INFINITY;
  TGRAPH_UNROLL
  for (int i = 0; i < Each; ++i)
    top = fmaxf(top, logits[i] = 32 * i + lane < stage.experts ? fmaxf(logits[i], -3e38F) : -INFINITY);
  if (stage.rule.score == route_score::sigmoid) {
    TGRAPH_UNROLL
    for (float& x : logits) x = ops::sigmoid::apply(x);
  } else if (stage.rule.score == route_score::softmax) {
    top = warp_max(top);
    float total = 0;
    TGRAPH_UNROLL
    for (float& x : logits) total += x = __expf(x - top);
    const float inverse = reciprocal(warp_sum(total));
    TGRAPH_UNROLL
    for (float& x : logits) x *= inverse;
  }
}

template <int Each>
TGRAPH_DEVICE void drop_weak_groups(int (&keys)[Each], const parameters<ops::route>& stage, int lane) {
  const route_rule& rule = stage.rule;
  const int size = small_quotient(stage.experts, rule.groups);
  const auto group_of = [&](int i) { return small_quotient(32 * i + lane, size); };
  int strength = no_key;  // Lane `g` has that of group `g`.
  TGRAPH_ROLLED
  for (int group = 0; group < rule.groups; ++group) {
    int own_best = no_key;
    int own_second = no_key;
    TGRAPH_UNROLL
    for (int i = 0; i < Each; ++i) {
      const int key =
          static_cast<unsigned>(32 * i + lane - group * size) < static_cast<unsigned>(size) ? keys[i] : no_key;
      own_second = max(own_second, min(own_best, key));
      own_best = max(own_best, key);
    }
    const int best = __reduce_max_sync(all_lanes, own_best);
    const bool gives_best = lane == __ffs(static_cast<int>(__ballot_sync(all_lanes, own_best == best))) - 1;
    const int second = __reduce_max_sync(all_lanes, gives_best ? own_second : own_best);
    const float total = __int_as_float(ordered(best)) + (rule.ranks_by_two() ? __int_as_float(ordered(second)) : 0);
    if (lane == group) strength = key_of(total);
  }
  int stronger = 0;
  TGRAPH_ROLLED
  for (int group = 0; group < rule.groups; ++group) {
    const int other = __shfl_sync(all_lanes, strength, group);
    stronger += other > strength || (other == strength && group < lane);
  }
  const word kept = __ballot_sync(all_lanes, stronger < rule.groups_used);
  TGRAPH_UNROLL
  for (int i = 0; i < Each; ++i) keys[i] = (kept >> (group_of(i) & 31) & 1) != 0 ? keys[i] : no_key;
}

}  // namespace tgraph::gpu::detail
