#pragma once

#include <tgraph/ops/low_rank.hpp>
#include <tgraph/plan/operands.hpp>

#include <cstring>

namespace tgraph::detail {

template <> struct parameters<ops::low_rank_update> {
  input_view x;
  const float* b;
  const float* owners;
  int place;
  int ranks;
  int columns;
  output_view y;

  explicit parameters(const stage_operands& operands)
      : x(operands.input("x")),
        b(operands.vector("b")),
        owners(operands.vector("owners")),
        place(operands.number<int>("place")),
        ranks(operands["b"].shape.rows),
        columns(operands["b"].shape.columns),
        y(operands.output()) {}

  /// For the sequence with this page table.
  TGRAPH_HOST_DEVICE float scale_of(const int* pages, int rank) const {
    const int bits = pages[place + static_cast<int>(owners[rank])];
    float scale = 0;
    memcpy(&scale, &bits, sizeof scale);
    return scale;
  }

  TGRAPH_HOST_DEVICE const float* row(int rank) const { return b + static_cast<std::size_t>(rank) * columns; }
};

}  // namespace tgraph::detail
