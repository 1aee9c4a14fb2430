// expect: operand_must_be
#include <tgraph/ops/matmul.hpp>

constexpr tgraph::tensor layer(tgraph::builder& g, tgraph::tensor x) { return x * g.matrix("weights"); }
