#pragma once

#include <tgraph/ops/pointwise.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <operation Op>
  requires std::derived_from<Op, pointwise>
struct parameters<Op> {
  static constexpr int arity = formula<Op>::arity;

  input_view inputs[arity];
  output_view y;
  int size;

  explicit parameters(const stage_operands& operands) {
    const shape whole = operands.result().shape;
    for (int i = 0; i < arity; ++i) inputs[i] = operands.input({"x", i}, whole);
    y = operands.output();
    size = whole.size();
  }
};

}  // namespace tgraph::detail
