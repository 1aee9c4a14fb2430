#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/norm.hpp>

namespace tgraph::rules {

/// A norm that no matmul has taken absorbs the pointwise op that follows it, such as the addition of a residual.
struct norm_epilogue {
  using from = patterns::fed_by<pointwise, patterns::on<ops::rms_norm>>;
  template <int Position, class Epilogue>
  static auto to(at_operand<Position>, Epilogue, ops::rms_norm) -> ops::norm_then<Epilogue, Position>;
};

}  // namespace tgraph::rules
