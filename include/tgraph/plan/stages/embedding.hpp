#pragma once

#include <tgraph/ops/embedding.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::embedding> {
  matrix_view table;
  output_view y;
  const float* const* fed;  ///< For rows whose token is negative.
  const token* picked;      ///< For those whose token is pending.
  int axis = none;          ///< Of the position that names the row, in place of the token.

  explicit parameters(const stage_operands& operands)
      : table(operands.matrix("table")),
        y(operands.output()),
        fed(operands.buffer<const float*>(embedding_rows_buffer)),
        picked(operands.buffer<token>(last_pick_buffer)) {}

  /// The row for a token, unless that is pending or fed.
  TGRAPH_HOST_DEVICE token id_of(const step_row& row) const {
    return axis == none ? row.token : lesser(row.positions[axis], table.rows - 1);
  }

  /// False if another rank has the token's row. The one with the first row takes fed embeddings.
  TGRAPH_HOST_DEVICE bool has(token id) const {
    return id < 0 ? table.first_row == 0 : id >= table.first_row && id - table.first_row < table.rows;
  }
};

template <> struct parameters<ops::position_embedding> : parameters<ops::embedding> {
  explicit parameters(const stage_operands& operands) : parameters<ops::embedding>(operands) {
    axis = operands.number<int>("axis");
  }
};

template <> struct parameters<ops::token_number> {
  int axis;
  const token* picked;
  output_view y;

  explicit parameters(const stage_operands& operands)
      : axis(operands.number<int>("axis")), picked(operands.buffer<token>(last_pick_buffer)), y(operands.output()) {}

  TGRAPH_HOST_DEVICE float of(const step_row& row) const {
    if (axis != none) return static_cast<float>(row.positions[axis]);
    if (is_pending(row.token))
      return static_cast<float>(static_cast<const volatile token*>(picked)[row.token - last_pick]);
    return static_cast<float>(greater(row.token, -1));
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
