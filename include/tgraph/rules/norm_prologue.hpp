#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/norm.hpp>

namespace tgraph::rules {

/// A matmul normalises its input as it reads it.
struct norm_prologue {
  using from = patterns::on<ops::bare_projection, patterns::on<ops::rms_norm>>;
  template <class Projection> static auto to(Projection, ops::rms_norm) -> ops::normed<Projection>;
};

}  // namespace tgraph::rules
