#include "webgpu/shader.hpp"

namespace tgraph::webgpu::detail {
namespace {

constexpr std::string_view route_functions = R"(
const least = -3e38f;
var<workgroup> scores: array<f32, experts>;
var<workgroup> keys: array<f32, experts>;
var<workgroup> strengths: array<f32, expert_groups>;
var<workgroup> best: array<u32, used>;

// NaN counts as least.
fn finite(x: f32) -> f32 { return select(max(x, least), least, (bitcast<u32>(x) & 0x7fffffff) > 0x7f800000); }
fn beats(other: f32, own: f32, is_earlier: bool) -> u32 { return u32(other > own || (other == own && is_earlier)); }

fn score(token: u32, thread: u32) {
  var top = least;
  for (var e = thread; e < experts; e += 256) {
    scores[e] = finite(logits(token, e));
    top = max(top, scores[e]);
  }
  var total = 0f;
  if (takes_softmax) {
    top = workgroup_max(thread, top);
    for (var e = thread; e < experts; e += 256) { total += exp(scores[e] - top); }
    total = workgroup_sum(thread, total);
  }
  for (var e = thread; e < experts; e += 256) {
    if (takes_softmax) { scores[e] = exp(scores[e] - top) / total; }
    if (takes_sigmoid) { scores[e] = 1 / (1 + exp(-scores[e])); }
    keys[e] = finite(scores[e] + bias(0, e));
  }
  workgroupBarrier();
}

fn drop_weak_groups(thread: u32) {
  const size = experts / expert_groups;
  if (thread < expert_groups) {
    var two = vec2f(least);
    for (var e = thread * size; e < (thread + 1) * size; e++) { two = max(two, vec2f(keys[e], min(two.x, keys[e]))); }
    strengths[thread] = max(two.x + select(0, two.y, ranks_by_two), least);
  }
  workgroupBarrier();
  for (var e = thread; e < experts; e += 256) {
    var rank = 0u;
    for (var g = 0u; g < expert_groups; g++) { rank += beats(strengths[g], strengths[e / size], g < e / size); }
    if (rank >= groups_used) { keys[e] = -3.4e38f; }
  }
  workgroupBarrier();
}

fn share_of(rank: u32) -> f32 {
  return select(exp(scores[best[rank]] - scores[best[0]]), scores[best[rank]], is_scored);
}
)";

constexpr std::string_view route_body = R"(
  score(group.x, thread);
  if (expert_groups > 1) { drop_weak_groups(thread); }
  for (var e = thread; e < experts; e += 256) {
    var rank = 0u;
    for (var other = 0u; other < experts; other++) { rank += beats(keys[other], keys[e], other < e); }
    if (rank < used) { best[rank] = e; }
  }
  workgroupBarrier();
  if (thread >= used) { return; }
  var total = 0f;
  for (var rank = 0u; rank < used; rank++) { total += share_of(rank); }
  set_chosen(group.x, thread, f32(best[thread]));
  let divisor = select(1, total + 1e-20, normalises);
  set_weights(group.x, thread, share_of(thread) * scale * factors(0, best[thread]) / divisor);
)";

}  // namespace

/// A workgroup for each token. An expert finds its rank by counting those that beat it.
void write(schedule& to, const parameters<ops::route>& stage) {
  const route_rule& rule = stage.rule;
  shader code(to, 256);
  code.use_reductions();
  code.input("logits", stage.logits);
  code.output("chosen", stage.chosen);
  code.output("weights", stage.weights);
  code.constant("experts", stage.experts);
  code.constant("used", stage.used);
  code.constant("is_scored", stage.is_scored);
  code.constant("takes_softmax", rule.score == route_score::softmax);
  code.constant("takes_sigmoid", rule.score == route_score::sigmoid);
  code.constant("expert_groups", greater(rule.groups, 1));
  code.constant("groups_used", rule.groups_used);
  code.constant("ranks_by_two", rule.ranks_by_two());
  code.constant("normalises", rule.normalises || !stage.is_scored);
  code.constant("scale", rule.scale);
  if (stage.is_scored) {
    code.input("bias", {rule.bias, 0, {stage.experts, 0, rule.bias_stride}});
    code.input("factors", {rule.factors, 0, {stage.experts, 0, rule.factor_stride}});
  } else {
    code.add("fn bias(token: u32, e: u32) -> f32 { return 0; }\nfn factors(token: u32, e: u32) -> f32 { return 1; }\n");
  }
  code.add(route_functions);
  code.dispatch(route_body, [](step_size own) { return grid{own.tokens}; });
}

}  // namespace tgraph::webgpu::detail
