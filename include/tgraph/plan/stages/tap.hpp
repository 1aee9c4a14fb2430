#pragma once

#include <tgraph/ops/tap.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::tap> {
  int size;
  input_view x;
  output_view y;
  output_view copy;

  explicit parameters(operand_cursor& operands)
      : size(operands.next_shape().size()), x(operands.input()), y(operands.output()), copy(operands.output()) {}
};

}  // namespace tgraph::detail
