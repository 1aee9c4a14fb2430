#pragma once

#include <tgraph/ops/experts.hpp>
#include <tgraph/plan/stages/projection.hpp>

namespace tgraph::detail {

/// What `ops::scored_route` adds to a route.
struct route_rule {
  const float* bias = nullptr;
  const float* factors = nullptr;
  int bias_stride = 0;
  int factor_stride = 0;
  route_score score{};
  int groups = 0;
  int groups_used = 0;
  bool normalises = false;
  float scale = 1;

  TGRAPH_HOST_DEVICE bool ranks_by_two() const { return score != route_score::softmax; }

  /// `total` is that of the chosen scores.
  TGRAPH_HOST_DEVICE float divisor(float total) const { return normalises ? total + 1e-20F : 1; }
  float weight(int expert, float own_score, float total) const {
    return own_score * scale * factors[expert * factor_stride] / divisor(total);
  }
};

template <> struct parameters<ops::route> {
  int experts = 0;
  int used = 0;
  input_view logits{};
  output_view chosen{};
  output_view weights{};
  bool is_scored = false;
  route_rule rule{};

  parameters() = default;
  explicit parameters(const stage_operands& operands)
      : experts(operands["logits"].shape.columns),
        used(operands.number<int>("used")),
        logits(operands.input("logits")),
        chosen(operands.output("chosen")),
        weights(operands.output("weights")) {}
};

template <> struct parameters<ops::scored_route> : parameters<ops::route> {
  explicit parameters(const stage_operands& operands) : parameters<ops::route>(operands) {
    const auto stride_of = [&](const char* name) { return operands[name].shape.size() > 1 ? 1 : 0; };
    const float scale = operands.number("scale");
    is_scored = true;
    rule = {operands.vector("bias"),
            operands.vector("factors"),
            stride_of("bias"),
            stride_of("factors"),
            route_score{operands.number<int>("score")},
            operands.number<int>("groups"),
            0,
            operands.number<bool>("normalises"),
            scale != 0 ? scale : 1};
    if (rule.groups > 1) rule.groups_used = operands.number<int>("groups_used");
  }
};

/// All of an expert projection but its dense part.
struct expert_choice {
  bool is_summed = false;
  input_view weights{};  ///< Of the sum.
  input_view chosen{};
  parameters<ops::route> router;  ///< Makes `chosen`, unless it has no experts.
  int used = 0;
  int experts = 0;
  int input_stride = 0;  ///< From one choice's input to the next: 0 if they share one.

  TGRAPH_HOST_DEVICE bool routes() const { return router.experts != 0; }
  TGRAPH_HOST_DEVICE int expert_for(float choice) const {
    return static_cast<int>(fminf(fmaxf(choice, 0), static_cast<float>(experts - 1)));
  }
};

template <operation Op>
  requires std::derived_from<Op, ops::expert_projection>
struct parameters<Op> {
  expert_choice choice;
  parameters<typename Op::dense> dense;

  explicit parameters(const stage_operands& operands) : dense(operands) {
    choice.is_summed = Op::is_summed;
    choice.experts = dense.matrices[0].experts;
    for (const matrix_view& each : dense.matrices)
      require(each.experts == choice.experts, error_kind::bad_file, "one matrix has ", choice.experts,
              " experts, but another has ", each.experts);
    if constexpr (Op::is_summed) choice.weights = operands.input("weights");
    if constexpr (Op::routes) {
      choice.router = static_cast<const parameters<ops::route>&>(parameters<typename Op::router>(operands));
      require(choice.router.experts == choice.experts, error_kind::bad_file, "the router chooses among ",
              choice.router.experts, " experts, but there are ", choice.experts);
      choice.used = choice.router.used;
      choice.chosen = {choice.router.chosen.data, choice.router.chosen.token_stride, {}};
    } else if constexpr (Op::is_stacked) {
      choice.used = choice.experts;
      choice.chosen = {operands.buffer<float>(constants_buffer), 0, {}};  // They start with 0, 1, 2 and so on.
    } else {
      choice.used = operands["chosen"].shape.size();
      choice.chosen = operands.input("chosen");
    }
    const shape input = operands["x"].shape;
    choice.input_stride = input.rows > 1 ? input.columns : 0;
  }
};

}  // namespace tgraph::detail
