// expect: operand_must_be
#include <tgraph/ops/activations.hpp>

constexpr tgraph::tensor embed(tgraph::builder& g) { return tgraph::silu(g.matrix("weights")); }
