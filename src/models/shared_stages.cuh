#pragma once

#include <tgraph/cuda/common_stages.cuh>
#include <tgraph/cuda/experts/experts.cuh>

// Stages that several stock architectures have, so that their kernels are compiled once.
namespace tgraph::gpu::detail {

using gate_projection = ops::then<ops::matmul, ops::sigmoid>;
using decay_projection = ops::then<ops::matmul, ops::chain<ops::multiply, 0, ops::chain<ops::softplus, 0, ops::add>>>;
using gated_attention_inputs = ops::normed<ops::together<ops::matmul, ops::matmul, ops::matmul, gate_projection>>;
using delta_net_inputs = ops::normed<ops::together<ops::matmul, ops::matmul, ops::matmul, decay_projection,
                                                   gate_projection, ops::then<ops::matmul, ops::silu>>>;
extern TGRAPH_STAGE_KERNELS(gated_attention_inputs);
extern TGRAPH_STAGE_KERNELS(delta_net_inputs);

using router_and_shared_expert = ops::normed<ops::together<ops::gated<ops::silu>, gate_projection, ops::matmul>>;
using shared_expert_output = ops::then<ops::matmul, ops::chain<ops::add, 0, ops::multiply>>;
using expert_inputs = ops::routed_experts<ops::normed_experts<ops::gated_experts<ops::silu>>>;
using expert_outputs = ops::expert_sum<residual_projection>;
extern TGRAPH_STAGE_KERNELS(router_and_shared_expert);
extern TGRAPH_STAGE_KERNELS(shared_expert_output);
extern TGRAPH_STAGE_KERNELS(expert_inputs);
extern TGRAPH_STAGE_KERNELS(expert_outputs);

}  // namespace tgraph::gpu::detail
