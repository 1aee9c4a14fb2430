#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/builder.hpp>

#include <array>

namespace tgraph {

inline constexpr int most_experts = 512;
inline constexpr int most_experts_used = 32;

/// What a router makes of its logits. The numbers are those of GGUF's "expert_gating_func".
enum class route_score {
  given,  ///< They are the scores already, so any function of the graph can make those.
  softmax,
  sigmoid,
};

namespace ops {

struct any_route : op {
  static constexpr std::array result_names{"chosen", "weights"};
};

/// The indices of the `used` largest logits, as `top_k` gives them, and a softmax over just those logits.
struct route : any_route {
  static constexpr const char* name = "route";
  using signature = std::array<tensor, 2>(tensor logits, number used);
  static constexpr std::array operand_names{"logits", "used"};
  static std::array<shape, 2> result(const operand& logits, const operand& used) {
    require(logits.shape.rows == 1 && logits.shape.columns <= most_experts, logits.name, " is ", logits.shape.columns,
            " by ", logits.shape.rows, ", but should be one row, for at most ", most_experts, " experts");
    const shape each{used.whole_number(1, detail::lesser(logits.shape.columns, most_experts_used))};
    return {each, each};
  }
};

/// A route with all of `route_options`.
struct scored_route : any_route {
  static constexpr const char* name = "scored_route";
  static constexpr int most_groups = 32;
  using signature = std::array<tensor, 2>(tensor logits, number used, number score, tensor bias, number groups,
                                          number groups_used, number normalises, number scale, tensor factors);
  static constexpr std::array operand_names{"logits",      "used",       "score", "bias",   "groups",
                                            "groups_used", "normalises", "scale", "factors"};

  static std::array<shape, 2> result(const operand& logits, const operand& used, const operand& score,
                                     const operand& bias, const operand& groups, const operand& groups_used,
                                     const operand& /*normalises*/, const operand& /*scale*/, const operand& factors) {
    const std::array<shape, 2> shapes = route::result(logits, used);
    const int experts = logits.shape.columns;
    score.whole_number(0, static_cast<int>(route_score::sigmoid));
    for (const operand* each : {&bias, &factors})
      require(each->shape == shape{} || each->shape == logits.shape, each->name, " has ", each->shape.size(),
              " values, but there are ", experts, " experts");
    if (const int count = groups.whole_number(0, most_groups); count > 1) {
      require(experts % count == 0 && experts > count, experts, " experts do not make ", count, " groups of several");
      used.whole_number(1, groups_used.whole_number(1, count) * (experts / count));
    }
    return shapes;
  }
};

}  // namespace ops

/// The general router. A number that is left out, or is 0 when the model loads, has the meaning after its colon.
///
///     s = score(logits);   chosen = the best by s + bias;   weights = s[chosen] * scale * factors[chosen]
struct route_options {
  number score{};  ///< A `route_score`. 0: the logits are the scores.
  vector bias{};   ///< For each expert. It chooses, and never weighs.
  /// So many runs of experts are groups, and only the `groups_used` best are chosen from. A group counts by its best
  /// two, or under a softmax by its best one. 0: there are none.
  number groups{};
  number groups_used{};
  number normalises{};  ///< The chosen scores are divided by their sum. 0: they are not.
  number scale{};       ///< 0: 1.
  vector factors{};     ///< For each expert.
};

/// `const auto [chosen, weights] = route(logits, used);`
constexpr std::array<tensor, 2> route(tensor_operand logits, operand_must_be<kinds::number> used) {
  return function<ops::route>{}(logits, used);
}

constexpr std::array<tensor, 2> route(tensor_operand logits, operand_must_be<kinds::number> used,
                                      const route_options& options) {
  builder& graph = *logits.graph;
  return function<ops::scored_route>{}(
      logits, used, detail::or_zero(graph, options.score), detail::or_constant(graph, options.bias, 0),
      detail::or_zero(graph, options.groups), detail::or_zero(graph, options.groups_used),
      detail::or_zero(graph, options.normalises), detail::or_zero(graph, options.scale),
      detail::or_constant(graph, options.factors, 1));
}

}  // namespace tgraph
