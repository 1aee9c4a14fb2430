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

  explicit parameters(operand_cursor& operands) {
    for (operand_view& each : inputs) {
      const shape own = operands.next_shape();
      const input_view x = operands.input();
      each = {x.data, x.token_stride, own, x.layout};
    }
    for (result_view& each : results) {
      const shape own = operands.result_shape();
      const output_view y = operands.output();
      each = {y.data, y.token_stride, own};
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
