#pragma once

#include <tgraph/graph/builder.hpp>

namespace tgraph {
namespace ops {

/// For each token, the row of `table` that its id names.
struct embedding : op, indexes_by_token {
  static constexpr const char* name = "embedding";
  using signature = tensor(matrix table);

  static constexpr split shard(const splits& operands) {
    return operands[0] == split::rows ? split::partial : op::shard(operands);
  }
  static shape result(const operand& table) { return {table.shape.columns}; }
};

}  // namespace ops

inline constexpr function<ops::embedding> embedding;

}  // namespace tgraph
