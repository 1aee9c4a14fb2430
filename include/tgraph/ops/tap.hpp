#pragma once

#include <tgraph/graph/builder.hpp>

#include <array>

namespace tgraph {
namespace ops {

/// Passes `x` on, and gives the host a copy. The second operand is there for its name.
struct tap : op {
  static constexpr const char* name = "tap";
  static constexpr bool is_tap = true;
  using signature = std::array<tensor, 2>(tensor x, number label);
  static constexpr std::array operand_names{"x", "label"};
  static constexpr std::array result_names{"y", "copy"};

  static std::array<shape, 2> result(const operand& x, const operand& /*label*/) { return {x.shape, x.shape}; }
};

}  // namespace ops

/// Names a value, and returns it. It adds nothing to the graph unless the architecture is `tapped` at that name.
constexpr tensor tap(const char* name, tensor x) {
  if (!detail::builder_access::is_tapped(*x.graph)(name)) return x;
  return function<ops::tap>{}(x, x.graph->number(name, 0))[0];
}

}  // namespace tgraph
