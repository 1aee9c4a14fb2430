#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/pointwise.hpp>

namespace tgraph::rules {

/// A pointwise op absorbs the pointwise ops that feed it.
struct pointwise_chain {
  using from = patterns::fed_by<pointwise, patterns::on<pointwise>>;
  template <int Position, class Outer, class Inner>
  static auto to(at_operand<Position>, Outer, Inner) -> ops::chain<Outer, Position, Inner>;
};

}  // namespace tgraph::rules
