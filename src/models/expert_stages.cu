#include "shared_stages.cuh"

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(router_and_shared_expert);
TGRAPH_STAGE_KERNELS(shared_expert_output);
TGRAPH_STAGE_KERNELS(expert_inputs);
TGRAPH_STAGE_KERNELS(expert_outputs);

}  // namespace tgraph::gpu::detail
