#pragma once

#include <tgraph/ops/tap.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::tap> {
  int size;
  input_view x;
  output_view y;
  output_view copy;

  explicit parameters(const stage_operands& operands)
      : size(operands["x"].shape.size()), x(operands.input("x")), y(operands.output()), copy(operands.output("copy")) {}
};

}  // namespace tgraph::detail
