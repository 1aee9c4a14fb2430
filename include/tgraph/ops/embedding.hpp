#pragma once

#include <tgraph/graph/builder.hpp>

namespace tgraph {
namespace ops {

/// For each token, the row of `table` that its id names.
struct embedding : op, detail::indexes_by_token {
  static constexpr const char* name = "embedding";
  using signature = tensor(matrix table);
  static constexpr std::array operand_names{"table"};

  static constexpr split shard(const splits& operands) {
    return operands[0] == split::rows ? split::partial : op::shard(operands);
  }
  static shape result(const operand& table) { return {table.shape.columns}; }
};

/// For each token, the row of `table` that its position on an axis names, or else the last. Text counts along the first
/// three axes, and is 0 on the fourth.
struct position_embedding : op, detail::indexes_by_position {
  static constexpr const char* name = "position_embedding";
  using signature = tensor(matrix table, number axis);
  static constexpr std::array operand_names{"table", "axis"};
  static shape result(const operand& table, const operand& axis) {
    axis.whole_number(0, 3);
    return {table.shape.columns};
  }
};

/// The token's position on an axis, or for the axis -1 its id. An embedding that is fed has the id -1.
struct token_number : op {
  static constexpr const char* name = "token_number";
  using signature = tensor(number axis);
  static constexpr std::array operand_names{"axis"};
  static shape result(const operand& axis) {
    axis.whole_number(-1, 3);
    return {};
  }
};

/// The `size` floats that the caller gives with each token, in `input::fed`.
struct fed_vector : op {
  static constexpr const char* name = "fed_vector";
  static constexpr bool is_fed = true;
  using signature = tensor(number size);

  static shape result(const operand& size) { return {size.whole_number(1, 1 << 20)}; }
};

}  // namespace ops

inline constexpr function<ops::embedding> embedding;
inline constexpr function<ops::fed_vector> fed_vector;

constexpr tensor position_embedding(operand_must_be<kinds::matrix> table, int axis = 0) {
  return function<ops::position_embedding>{}(table, table.graph->literal(axis));
}

// Each is one float, which is exact up to 2^22.
constexpr tensor token_id(builder& graph) { return function<ops::token_number>{}(graph.literal(-1)); }
constexpr tensor token_position(builder& graph, int axis = 0) {
  return function<ops::token_number>{}(graph.literal(axis));
}

}  // namespace tgraph
