#pragma once

#include <tgraph/ops/embedding.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::embedding> {
  matrix_view table;
  output_view y;
  const float* const* fed;  ///< For rows whose token is negative.
  const token* picked;      ///< For those whose token is pending.

  explicit parameters(const stage_operands& operands)
      : table(operands.matrix("table")),
        y(operands.output()),
        fed(operands.buffer<const float*>(embedding_rows_buffer)),
        picked(operands.buffer<token>(last_pick_buffer)) {}

  /// False if another rank has the token's row. The one with the first row takes fed embeddings.
  TGRAPH_HOST_DEVICE bool has(token id) const {
    return id < 0 ? table.first_row == 0 : id >= table.first_row && id - table.first_row < table.rows;
  }
};

template <> struct parameters<ops::fed_vector> {
  int size;
  const float* fed;
  output_view y;

  explicit parameters(const stage_operands& operands)
      : size(operands.result().shape.size()), fed(operands.buffer<float>(fed_buffer)), y(operands.output()) {}

  TGRAPH_HOST_DEVICE const float* row(int token) const { return fed + static_cast<std::size_t>(token) * size; }
};

}  // namespace tgraph::detail
