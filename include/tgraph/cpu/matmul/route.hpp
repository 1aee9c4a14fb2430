#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/plan/stages/experts.hpp>

#include <span>

namespace tgraph::cpu::detail {

/// Ties go to the lower index. It is marked, so that the next call gives the next best.
inline int take_best(std::span<float> left) {
  int best = 0;
  for (int i = 1; i < std::ssize(left); ++i) best = left[i] > left[best] ? i : best;
  left[best] = -INFINITY;
  return best;
}

inline void turn_into_scores(std::span<float> logits, route_score score) {
  float top = -INFINITY;
  float total = 0;
  for (const float logit : logits) top = fmaxf(top, logit);
  for (float& x : logits)
    total += x = score == route_score::softmax   ? expf(x - top)
                 : score == route_score::sigmoid ? ops::sigmoid::apply(x)
                                                 : x;
  for (float& x : logits) x /= score == route_score::softmax ? total : 1;
}

inline void drop_weak_groups(std::span<float> keys, const route_rule& rule) {
  const std::size_t size = keys.size() / rule.groups;
  float strengths[ops::scored_route::most_groups];
  for (int group = 0; group < rule.groups; ++group) {
    float best = -INFINITY;
    float second = -INFINITY;
    for (const float key : keys.subspan(group * size, size)) {
      second = fmaxf(second, fminf(best, key));
      best = fmaxf(best, key);
    }
    strengths[group] = fmaxf(best + (rule.ranks_by_two() ? second : 0), -3e38F);
  }
  for (int rank = 0; rank < rule.groups_used; ++rank) take_best(std::span(strengths).first(rule.groups));
  for (std::size_t i = 0; i < keys.size(); ++i)
    if (strengths[i / size] != -INFINITY) keys[i] = -INFINITY;
}

inline void route_token(const parameters<ops::route>& stage, int token) {
  const route_rule& rule = stage.rule;
  float scores[most_experts];
  float keys[most_experts];
  for (int i = 0; i < stage.experts; ++i) scores[i] = fmaxf(*stage.logits.at(token, i), -3e38F);
  if (stage.is_scored) turn_into_scores(std::span(scores).first(stage.experts), rule.score);
  for (int i = 0; i < stage.experts; ++i)
    keys[i] = fmaxf(scores[i] + (stage.is_scored ? rule.bias[i * rule.bias_stride] : 0), -3e38F);
  if (rule.groups > 1) drop_weak_groups(std::span(keys).first(stage.experts), rule);

  int chosen[most_experts_used];
  float* weights = stage.weights.row(token);
  float total = 0;
  for (int rank = 0; rank < stage.used; ++rank) {
    const float score = scores[chosen[rank] = take_best(std::span(keys).first(stage.experts))];
    stage.chosen.row(token)[rank] = static_cast<float>(chosen[rank]);
    total += weights[rank] = stage.is_scored ? score : expf(score - scores[chosen[0]]);
  }
  for (int rank = 0; rank < stage.used; ++rank)
    weights[rank] = stage.is_scored ? rule.weight(chosen[rank], weights[rank], total) : weights[rank] / total;
}

template <operation Op>
  requires std::derived_from<Op, ops::any_route>
struct body<Op> {
  static void run(const parameters<ops::route>& stage, const context& context) {
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token) route_token(stage, token);
  }
};

}  // namespace tgraph::cpu::detail
