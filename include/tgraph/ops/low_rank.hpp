#pragma once

#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/norm.hpp>

#include <array>

namespace tgraph {
namespace ops {

/// The second half of LoRA: the sum of the rows of `b`, each times its value of `x`, and times the scale that the
/// token's sequence gives the adapter that `owners` names for it. The scales are at `place` in the sequence's page
/// table.
struct low_rank_update : op {
  static constexpr const char* name = "low_rank_update";
  using signature = tensor(tensor x, vector b, vector owners, number place);
  static constexpr std::array operand_names{"x", "b", "owners", "place"};

  static shape result(const operand& /*x*/, const operand& b, const operand& /*owners*/, const operand& /*place*/) {
    return {b.shape.columns};
  }
};

}  // namespace ops

namespace detail {

/// What adapters add to a matrix's product with `x`. It has the norm of that projection, or none.
constexpr tensor adapt(builder& g, tensor x) {
  const auto reduced = g.matrix("lora_a") * rms_norm(x, g.vector("gain"), g.number("epsilon"));
  return function<ops::low_rank_update>{}(reduced, g.vector("lora_b"), g.vector("lora_owners"), g.number("place"));
}

}  // namespace detail
}  // namespace tgraph
