// expect: illegal_split_at_line<tgraph::ops::rms_norm, 10>
#include <tgraph/graph/trace.hpp>
#include <tgraph/ops/collectives.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/norm.hpp>

using namespace tgraph;

constexpr tensor layer(builder& g, tensor x) {
  return rms_norm(g.matrix("up") * x, g.vector("gain"), g.number("epsilon"));
}
constexpr placement policy[] = {{"up", split::rows}};

detail::sharded<detail::traced<layer>, policy> graph;
