#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/matmul.hpp>

namespace tgraph::rules {

/// `activation(gate * x) * (up * x)` reads `x` once, and stores neither product.
struct gate_up {
  using product = patterns::on<ops::matmul, patterns::same<0>>;
  using from = patterns::on<ops::multiply, patterns::on<activation, product>, product>;
  template <class Activation>
  static auto to(ops::multiply, Activation, ops::matmul, ops::matmul) -> ops::gated<Activation>;
};

struct gated_unit_of_matmuls {
  using from = patterns::on<gated_unit, gate_up::product, gate_up::product>;

  template <class Unit> static auto to(Unit, ops::matmul, ops::matmul) -> ops::both<Unit>;
};

/// `gate_up` without an activation.
struct product_of_matmuls {
  using from = patterns::on<ops::multiply, gate_up::product, gate_up::product>;
  static auto to(ops::multiply, ops::matmul, ops::matmul) -> ops::gated<detail::identity>;
};

}  // namespace tgraph::rules
