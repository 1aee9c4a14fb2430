#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/pointwise.hpp>

namespace tgraph::cpu::detail {

template <operation Op>
  requires std::derived_from<Op, pointwise>
struct body<Op> {
  static void run(const parameters<Op>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.size);
    for (int token = 0; token < context.tokens; ++token)
      for (int index = begin; index < end; ++index) {
        float operands[formula<Op>::arity];
        for (int i = 0; i < formula<Op>::arity; ++i) operands[i] = *stage.inputs[i].at(token, index);
        stage.y.row(token)[index] = formula<Op>::evaluate(operands);
      }
  }
};

}  // namespace tgraph::cpu::detail
