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
  explicit parameters(operand_cursor& operands) {
    read_operands(operands);
    read_results(operands);
  }
  void read_operands(operand_cursor& operands) {
    experts = operands.next_shape().columns;
    logits = operands.input();
    used = static_cast<int>(operands.number());
  }
  void read_results(operand_cursor& operands) {
    chosen = operands.output();
    weights = operands.output();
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

  explicit parameters(operand_cursor& operands) : choice(read_choice(operands)), dense(operands) {
    const matrix_view& first = dense.matrices[0];
    choice.experts = first.experts;
    for (const matrix_view& each : dense.matrices)
      require(each.experts == first.experts, error_kind::bad_file, "one matrix has ", first.experts,
              " experts, but another has ", each.experts);
    if constexpr (Op::routes) {
      require(choice.router.experts == first.experts, error_kind::bad_file, "the router chooses among ",
              choice.router.experts, " experts, but there are ", first.experts);
      choice.router.read_results(operands);
      choice.chosen = {choice.router.chosen.data, choice.router.chosen.token_stride, {}};
    }
  }

 private:
  static expert_choice read_choice(operand_cursor& operands) {
    expert_choice found;
    found.is_summed = Op::is_summed;
    if constexpr (Op::is_summed) found.weights = operands.input();
    if constexpr (Op::routes) {
      found.router.read_operands(operands);
      found.used = found.router.used;
    } else {
      found.used = operands.next_shape().size();
      found.chosen = operands.input();
    }
    found.input_stride = operands.next_shape().rows > 1 ? operands.next_shape().columns : 0;
    return found;
  }
};

}  // namespace tgraph::detail
