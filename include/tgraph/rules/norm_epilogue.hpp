#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/norm_then.hpp>

namespace tgraph::rules {

template <class Reader> struct norm_into {
  using from = patterns::fed_by<Reader, patterns::on<detail::normalises>>;
  template <int Position, class Outer, class Norm>
  static auto to(at_operand<Position>, Outer, Norm) -> ops::norm_then<Norm, Outer, Position>;
};

/// A norm that no matmul has taken absorbs the pointwise op that follows it, such as the addition of a residual.
using norm_epilogue = norm_into<pointwise>;

/// Norms in series are one pass over the row.
using norm_into_norm = norm_into<detail::normalises>;

}  // namespace tgraph::rules
