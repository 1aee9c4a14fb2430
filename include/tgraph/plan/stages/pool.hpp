#pragma once

#include <tgraph/ops/pool.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::pool_text> {
  int size;
  pooling how;
  input_view x;
  output_view y;

  explicit parameters(const stage_operands& operands)
      : size(operands["x"].shape.size()),
        how(pooling{operands.number<int>("how")}),
        x(operands.input("x")),
        y(operands.output()) {}

  TGRAPH_HOST_DEVICE float result(const step_row& row, int token, int index) const {
    if (row.later > 0 || how == pooling::last) return *x.at(token, index);
    if (how != pooling::mean) return *x.at(token - row.earlier, index);
    float total = 0;
    const float* next = x.at(token - row.earlier, index);
#ifdef __CUDA_ARCH__
#pragma unroll 16
#endif
    for (int i = 0; i <= row.earlier; ++i, next += x.token_stride) total += *next;
    return total / static_cast<float>(row.earlier + 1);
  }
};

}  // namespace tgraph::detail
