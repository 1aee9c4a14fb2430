// expect: tgraph: a rule's result must take the operands
#include <tgraph/graph/rewrite.hpp>
#include <tgraph/graph/trace.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/rowwise.hpp>

using namespace tgraph;

constexpr tensor layer(builder& g, tensor x) { return g.matrix("up") * x; }

struct misfit {
  using from = patterns::on<ops::matmul>;
  static auto to(ops::matmul) -> ops::multiply;
};

constexpr auto rules = rule_set<misfit>;
detail::fused<detail::traced<layer>, rules> graph;
