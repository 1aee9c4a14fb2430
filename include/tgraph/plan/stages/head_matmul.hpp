#pragma once

#include <tgraph/ops/head_matmul.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::head_matmul> {
  tgraph::shape shape;
  input_view x;
  matrix_view weights;
  output_view y;
  int rows;  ///< Of each head's matrix.
  int copied;
  int result_size;

  explicit parameters(const stage_operands& operands)
      : shape(operands["x"].shape),
        x(operands.input("x")),
        weights(operands.matrix("matrix")),
        y(operands.output()),
        rows(weights.rows / shape.rows),
        copied(shape.columns - weights.columns),
        result_size(rows + copied) {}
};

}  // namespace tgraph::detail
