#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/matmul.hpp>

namespace tgraph::rules {

/// A matmul absorbs the pointwise op that follows it, such as the addition of a residual.
struct epilogue {
  using from = patterns::fed_by<pointwise, patterns::on<ops::single_projection>>;
  template <int Position, class Epilogue, class Projection>
  static auto to(at_operand<Position>, Epilogue, Projection) -> ops::then<Projection, Epilogue, Position>;
};

}  // namespace tgraph::rules
