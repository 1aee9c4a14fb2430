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

}  // namespace tgraph
