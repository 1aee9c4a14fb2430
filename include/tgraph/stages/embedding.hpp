#pragma once

#include <tgraph/ops/embedding.hpp>
#include <tgraph/runtime/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::embedding> {
  matrix_view table;
  output_view y;
  const float* fed;  ///< For rows whose token is negative.

  explicit parameters(operand_cursor& operands)
      : table(operands.matrix()), y(operands.output()), fed(operands.fed_embeddings()) {}
};

}  // namespace tgraph::detail
