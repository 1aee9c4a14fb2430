// expect: tgraph: a rule's result must take the operands
#include <tgraph/graph/rewrite.hpp>
#include <tgraph/graph/trace.hpp>
#include <tgraph/ops/activations.hpp>
#include <tgraph/ops/experts.hpp>
#include <tgraph/ops/rowwise.hpp>

using namespace tgraph;

constexpr tensor layer(builder& g, tensor x) {
  return g.matrix("up") * layer_norm(x, g.vector("gain"), g.vector("bias"), g.number("epsilon"));
}

struct misfit {
  using from = patterns::on<ops::matmul, patterns::on<ops::layer_norm>>;
  static auto to(ops::matmul, ops::layer_norm) -> ops::normed<ops::matmul>;
};

constexpr auto rules = rule_set<misfit>;
detail::fused<detail::traced<layer>, rules> graph;
