#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/builder.hpp>

#include <array>

namespace tgraph {

namespace ops {

/// `weights` is a matrix for each head of `x`, one below another. Each multiplies its head's first values, and any
/// others follow the product unchanged. Products have a multiple of 16 values. A GPU rounds `x` to halves.
struct head_matmul : op {
  static constexpr const char* name = "head_matmul";
  static constexpr int most_columns = 1024;
  using signature = tensor(tensor x, matrix weights);
  static constexpr std::array operand_names{"x", "matrix"};

  static constexpr split shard(const splits& operands) {
    return operands.count(split::rows) == 2 ? split::rows : op::shard(operands);
  }

  static shape result(const operand& x, const operand& weights) {
    const auto [size, heads] = x.shape;
    const auto [columns, rows] = weights.shape;
    require(columns <= detail::lesser(size, most_columns), weights.name, " has rows of ", columns,
            " values, but heads of ", size, " allow at most ", detail::lesser(size, most_columns));
    require(rows % (16 * heads) == 0, weights.name, " has ", rows, " rows, which is not a multiple of 16 for each of ",
            heads, " heads");
    return {rows / heads + size - columns, heads};
  }
};

}  // namespace ops

constexpr tensor head_matmul(matrix weights, tensor_operand x) { return function<ops::head_matmul>{}(x, weights); }

}  // namespace tgraph
