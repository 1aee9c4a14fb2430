#pragma once

#include <tgraph/cuda/matmul/integer/inputs.cuh>
#include <tgraph/cuda/matmul/integer/weights.cuh>

namespace tgraph::gpu::detail {

/// Writes both operands. A template, so that only files that call it compile its kernels.
template <int = 0>
void convert_operands(const projection_core& stage, const integer_matmul& plan, const launcher& launch) {
  launch(convert_inputs<>, {dim3(launch.tokens), preparing_threads(stage)}, stage.input, stage.layout.has_plain_input,
         plan.inputs);
  const int book_bytes = codebook_layout::single_bytes(launch.needs.codebooks);
  converted_projection weights{stage, {}, {launch.needs.codebooks, book_bytes}};
  for (int index = 0; index < stage.branch_count; ++index) weights.branches[index] = stage.branch(index);
  launch(convert_weights<>, {dim3(stage.units * stage.most_matrices), 32 * converting_warps, book_bytes}, weights,
         plan.weights);
}

#ifdef TGRAPH_WITH_RUNTIME
extern template void convert_operands<>(const projection_core&, const integer_matmul&, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
