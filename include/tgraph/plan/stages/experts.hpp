#pragma once

#include <tgraph/ops/experts.hpp>
#include <tgraph/plan/stages/projection.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::route> {
  int experts = 0;
  int used = 0;
  input_view logits{};
  output_view chosen{};
  output_view weights{};

  parameters() = default;
  explicit parameters(const stage_operands& operands)
      : experts(operands["logits"].shape.columns),
        used(operands.number<int>("used")),
        logits(operands.input("logits")),
        chosen(operands.output("chosen")),
        weights(operands.output("weights")) {}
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
      choice.router = parameters<ops::route>(operands);
      require(choice.router.experts == choice.experts, error_kind::bad_file, "the router chooses among ",
              choice.router.experts, " experts, but there are ", choice.experts);
      choice.used = choice.router.used;
      choice.chosen = {choice.router.chosen.data, choice.router.chosen.token_stride, {}};
    } else {
      choice.used = operands["chosen"].shape.size();
      choice.chosen = operands.input("chosen");
    }
    const shape input = operands["x"].shape;
    choice.input_stride = input.rows > 1 ? input.columns : 0;
  }
};

}  // namespace tgraph::detail
