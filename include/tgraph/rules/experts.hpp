#pragma once

#include <tgraph/graph/pattern.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/norm.hpp>

namespace tgraph::rules {

/// `gate_up`, for experts that are chosen alike.
struct expert_gate_up {
  using product = patterns::on<ops::expert_matmul, patterns::same<0>, patterns::same<1>>;
  using from = patterns::on<ops::multiply, patterns::on<activation, product>, product>;
  template <class Activation>
  static auto to(ops::multiply, Activation, ops::expert_matmul, ops::expert_matmul) -> ops::gated_experts<Activation>;
};

struct expert_gated_unit {
  using from = patterns::on<gated_unit, expert_gate_up::product, expert_gate_up::product>;
  template <class Unit> static auto to(Unit, ops::expert_matmul, ops::expert_matmul) -> ops::unit_experts<Unit>;
};

/// The weighted sum of experts' products is one long product.
struct expert_sum {
  using from = patterns::on<ops::weighted_sum, patterns::any, patterns::on<ops::expert_matmul>>;
  static auto to(ops::weighted_sum, ops::expert_matmul) -> ops::expert_sum<ops::matmul>;
};

/// That sum absorbs the pointwise op that follows it.
struct expert_epilogue {
  using from = patterns::fed_by<pointwise, patterns::on<ops::any_expert_sum>>;
  template <int Position, class Epilogue, class Dense>
  static auto to(at_operand<Position>, Epilogue, ops::expert_sum<Dense>)
      -> ops::expert_sum<ops::then<Dense, Epilogue, Position>>;
};

/// Experts normalise their input as they read it, even if others need the norm too. That leaves it to the router.
template <class Norm> struct expert_norm {
  using from = patterns::on<ops::bare_experts, patterns::any, Norm>;
  template <class Experts, class... Absorbed> static auto to(Experts, Absorbed...) -> ops::normed_experts<Experts>;
};
using norm_into_experts = expert_norm<patterns::on<ops::rms_norm>>;
using shared_norm_into_experts = expert_norm<patterns::repeated<ops::rms_norm>>;

/// The first matmul to use a choice of experts makes it, so that no stage stands between it and the router.
struct route_into_experts {
  using from = patterns::on<ops::unrouted_experts, patterns::kept<patterns::on<ops::any_route>>>;
  template <class Experts, class Route> static auto to(Experts, Route) -> ops::routed_experts<Experts, Route>;
};

}  // namespace tgraph::rules
