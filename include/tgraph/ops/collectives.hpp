#pragma once

#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/split_inference.hpp>

#include <type_traits>

// The ops that only split inference adds.
namespace tgraph::ops {

/// Sums a partial value over the ranks.
struct all_reduce : op, detail::joins_ranks {
  static constexpr const char* name = "all_reduce";
  using signature = tensor(tensor);
  static shape result(const operand& x) { return x.shape; }
};

/// Puts the ranks' columns side by side.
struct all_gather : op, detail::joins_ranks {
  static constexpr const char* name = "all_gather";
  using signature = tensor(tensor);
  static shape result(const operand& x) {
    require(x.share.whole > 0, x.name, " cannot be gathered, as it is not simply the product with a split matrix");
    return {x.share.whole};
  }
};

/// A mirrored value as a partial one: itself on the first rank, and zeros on the others. So a residual is added before
/// the reduction, and stays fused with its matmul.
struct once : op, detail::reinterprets, detail::counts_once {
  static constexpr const char* name = "once";
  using signature = tensor(tensor);
  static shape result(const operand& x) { return x.shape; }
};

}  // namespace tgraph::ops

namespace tgraph::detail {

template <> struct op_added<added_op::all_reduce> : std::type_identity<ops::all_reduce> {};
template <> struct op_added<added_op::all_gather> : std::type_identity<ops::all_gather> {};
template <> struct op_added<added_op::once> : std::type_identity<ops::once> {};

}  // namespace tgraph::detail
