#pragma once

#include <tgraph/graph/op.hpp>

#include <initializer_list>

// The building blocks of ops' `shard` functions.
namespace tgraph {

/// For an op that treats each element alone: the one split shared by the operands that are not mirrored.
constexpr split common_split(const splits& operands) {
  split result = split::mirrored;
  for (const split each : operands) {
    if (each == split::mirrored || each == result) continue;
    if (each == split::partial || result != split::mirrored) return split::illegal;
    result = each;
  }
  return result;
}

/// For an op that needs whole rows.
constexpr split whole_rows_split(const splits& operands) {
  const split common = common_split(operands);
  return common == split::columns ? split::illegal : common;
}

/// For a product: a reduction can wait, since the op is linear in one operand when the rest are mirrored.
constexpr split multilinear_split(const splits& operands) {
  const bool is_linear = operands.count(split::partial) == 1 && operands.count(split::mirrored) == operands.size - 1;
  return is_linear ? split::partial : common_split(operands);
}

namespace detail {

/// For an op over heads, some of whose operands are one row with a few values for each head.
constexpr split heads_split(splits operands, std::initializer_list<int> flat) {
  for (const int index : flat)
    if (operands[index] == split::columns) operands[index] = split::rows;
  return whole_rows_split(operands);
}

}  // namespace detail
}  // namespace tgraph
