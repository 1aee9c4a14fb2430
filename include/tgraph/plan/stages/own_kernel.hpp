#pragma once

#include <tgraph/ops/own_kernel.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <class Signature> inline constexpr int signature_results = 0;
template <class Result, class... Operand>
inline constexpr int signature_results<Result(Operand...)> = result_count<Result>;

template <operation Op>
  requires std::derived_from<Op, own_kernel>
struct parameters<Op> {
  static constexpr int operand_count = signature_arity<typename Op::signature>;
  static constexpr int results_count = signature_results<typename Op::signature>;

  operand_view inputs[operand_count];
  result_view results[results_count];

  explicit parameters(const stage_operands& operands) {
    for (int i = 0; i < operand_count; ++i) {
      const input_view x = operands.input(operands.operand_at(i));
      inputs[i] = {x.data, x.token_stride, operands[operands.operand_at(i)].shape, x.layout};
    }
    for (int i = 0; i < results_count; ++i) {
      const output_view y = operands.output(operands.result_at(i));
      results[i] = {y.data, y.token_stride, operands.result(operands.result_at(i)).shape};
    }
  }

  /// Calls `function` with the results and then the operands.
  void pass_to(auto function) const { spread(function, indices_below<results_count>, indices_below<operand_count>); }

 private:
  template <int... Result, int... Operand>
  void spread(auto function, indices<Result...> /*all*/, indices<Operand...> /*all*/) const {
    function(results[Result]..., inputs[Operand]...);
  }
};

}  // namespace tgraph::detail
