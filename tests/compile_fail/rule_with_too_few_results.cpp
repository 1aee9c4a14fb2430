// expect: tgraph: a rule's result must give as many results
#include <tgraph/graph/rewrite.hpp>
#include <tgraph/graph/trace.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/rowwise.hpp>

using namespace tgraph;

constexpr tensor layer(builder& g, tensor x) {
  const auto [chosen, weights] = route(x, g.number("used"));
  return chosen * weights;
}

struct misfit {
  using from = patterns::on<ops::route>;
  static auto to(ops::route) -> ops::multiply;
};

constexpr auto rules = rule_set<misfit>;
detail::fused<detail::traced<layer>, rules> graph;
