#pragma once

#include <tgraph/graph/builder.hpp>

namespace tgraph {

namespace ops {

/// Gives a value the name under which later layers find it. It costs nothing.
struct pass_on : op, detail::reinterprets {
  static constexpr const char* name = "pass_on";
  using signature = tensor(tensor x);
  static constexpr split shard(const splits& operands) {
    return operands[0] == split::partial ? split::illegal : operands[0];
  }
  static shape result(const operand& x) { return x.shape; }
};

}  // namespace ops

/// Makes `x` a further result of `embed` or of a layer, which later layers get from `builder::passed_on`.
constexpr void pass_on(const char* name, tensor_operand x) {
  const tensor named = function<ops::pass_on>{}(x);
  detail::builder_access::wires(*x.graph).slots[named.id].name = name;
}

}  // namespace tgraph
