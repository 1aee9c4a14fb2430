#pragma once

#include <tgraph/ops/collectives.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

template <operation Op>
  requires std::derived_from<Op, joins_ranks>
struct parameters<Op> {
  communicator* peers;
  share own;
  int size;
  input_view x;
  output_view y;

  explicit parameters(const stage_operands& operands)
      : peers(operands.peers()),
        own(operands["x"].share),
        size(operands["x"].shape.size()),
        x(operands.input("x")),
        y(operands.output()) {
    require(x.layout.is_dense() && (std::same_as<Op, ops::all_gather> || x.token_stride == y.token_stride), Op::name,
            " cannot take a view, or give the host a result whose size is not a multiple of four");
  }

  /// A gather is a sum to which the other ranks add zeros.
  TGRAPH_HOST_DEVICE float term(int token, int column) const {
    return column >= own.first && column - own.first < size ? x.row(token)[column - own.first] : 0;
  }
};

}  // namespace tgraph::detail
