#pragma once

#include <tgraph/cuda/load.cuh>
#include <tgraph/ops/activations.hpp>

// Stages that most architectures have. Their kernels are compiled once, in shared_*.cu.
namespace tgraph::gpu::detail {

using three_projections = ops::normed<ops::together<ops::matmul, ops::matmul, ops::matmul>>;
using residual_projection = ops::then<ops::matmul, ops::add>;
using gated_projection = ops::normed<ops::gated<ops::silu>>;
using head_projection = ops::normed<ops::matmul>;

#define TGRAPH_STAGE_KERNELS(Op) template void launch_stage<Op>(const record_of<Op>&, int, const launcher&)

extern TGRAPH_STAGE_KERNELS(three_projections);
extern TGRAPH_STAGE_KERNELS(residual_projection);
extern TGRAPH_STAGE_KERNELS(gated_projection);
extern TGRAPH_STAGE_KERNELS(head_projection);
extern template void launch_prompt_attention<>(const attention_core&, const prompt_plan&, const launcher&);

}  // namespace tgraph::gpu::detail
