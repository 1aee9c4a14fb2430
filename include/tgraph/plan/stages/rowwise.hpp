#pragma once

#include <tgraph/ops/row_access.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <operation Op>
  requires std::derived_from<Op, makes_rows>
struct parameters<Op> {
  static constexpr int arity = signature_arity<typename Op::signature>;

  shape shapes[arity];
  input_view inputs[arity];
  shape result;
  output_view y;

  explicit parameters(const stage_operands& operands) : result(operands.result().shape) {
    for (int i = 0; i < arity; ++i) {
      shapes[i] = operands[operands.operand_at(i)].shape;
      inputs[i] = operands.input(operands.operand_at(i));
    }
    y = operands.output();
  }

  /// `load(view, address)` reads a value, and `store(index, value)` writes one.
  TGRAPH_HOST_DEVICE void compute(auto team, int token, int row, auto load, auto store) const {
    spread(team, token, row, load, store, std::make_integer_sequence<int, arity>{});
  }

 private:
  template <int... Index>
  TGRAPH_HOST_DEVICE void spread(auto team, int token, int row, auto load, auto store,
                                 indices<Index...> /*all*/) const {
    const auto operand = [&](int i) {
      return make_operand_rows(shapes[i].rows, shapes[i].columns,
                               [=, view = inputs[i], columns = shapes[i].columns](int down, int across) {
                                 return load(view, view.at(token, down * columns + across));
                               });
    };
    const auto own = make_result_row(team, row, result.columns,
                                     [&](int column, float value) { store(row * result.columns + column, value); });
    Op::compute(own, operand(Index)...);
  }
};

}  // namespace tgraph::detail
