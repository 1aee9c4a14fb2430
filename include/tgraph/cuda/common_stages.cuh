#pragma once

#include <tgraph/cuda/attention/attention.cuh>
#include <tgraph/cuda/elementwise/embedding.cuh>
#include <tgraph/cuda/matmul/projection.cuh>
#include <tgraph/ops/activations.hpp>

// Stages that most architectures have. tgraph::runtime has their kernels.
namespace tgraph::gpu::detail {

using three_projections = ops::normed<ops::together<ops::matmul, ops::matmul, ops::matmul>>;
using residual_projection = ops::then<ops::matmul, ops::add>;
using gated_projection = ops::normed<ops::gated<ops::silu>>;
using head_projection = ops::normed<ops::matmul>;

#define TGRAPH_STAGE_KERNELS(Op) template void launch_stage<Op>(const record_of<Op>&, int, const launcher&)

#ifdef TGRAPH_WITH_RUNTIME
extern TGRAPH_STAGE_KERNELS(ops::embedding);
extern TGRAPH_STAGE_KERNELS(ops::matmul);
extern TGRAPH_STAGE_KERNELS(three_projections);
extern TGRAPH_STAGE_KERNELS(residual_projection);
extern TGRAPH_STAGE_KERNELS(gated_projection);
extern TGRAPH_STAGE_KERNELS(head_projection);
extern template void launch_prefill_attention<>(const attention_core&, const prefill_plan&, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
