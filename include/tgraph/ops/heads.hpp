#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/builder.hpp>

namespace tgraph {
namespace ops {

/// Reads a tensor as rows of `size` values. It costs nothing.
struct heads : op, detail::reinterprets {
  static constexpr const char* name = "heads";
  using signature = tensor(tensor x, number size);

  static constexpr split shard(const splits& operands) {
    return operands[0] == split::columns ? split::rows : op::shard(operands);
  }
  static shape result(const operand& x, const operand& size) {
    const int total = x.shape.size();
    const int columns = size.number >= 1 && size.number <= total ? static_cast<int>(size.number) : 0;
    require(columns > 0 && columns == size.number && total % columns == 0, x.name, " has ", total,
            " values, which do not make heads of ", size.number, " (", size.name, ")");
    return {columns, total / columns};
  }
};

/// Reads a tensor's rows as one. It costs nothing.
struct merge : op, detail::reinterprets {
  static constexpr const char* name = "merge";
  using signature = tensor(tensor x);

  static constexpr split shard(const splits& operands) {
    return operands[0] == split::rows ? split::columns : op::shard(operands);
  }
  static shape result(const operand& x) { return {x.shape.size()}; }
};

}  // namespace ops

inline constexpr function<ops::heads> heads;
inline constexpr function<ops::merge> merge;

}  // namespace tgraph
