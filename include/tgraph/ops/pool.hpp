#pragma once

#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/split_rules.hpp>

#include <array>

namespace tgraph {

namespace ops {

/// A text's last token gets the mean of `x` over the text if `how` is 1, and the first token's `x` if it is 2 or 4, as
/// in GGUF's "pooling_type". Every other token keeps its own.
struct pool_text : op {
  static constexpr const char* name = "pool_text";
  static constexpr bool sees_ahead = true;  // It needs a text in one step, at least.
  using signature = tensor(tensor x, number how);
  static constexpr std::array operand_names{"x", "how"};
  static constexpr split shard(const splits& operands) { return common_split(operands); }
  static shape result(const operand& x, const operand& how) {
    how.whole_number(1, 4);
    return x.shape;
  }
};

}  // namespace ops

inline constexpr function<ops::pool_text> pool_text;

}  // namespace tgraph
