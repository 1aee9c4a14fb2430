#include "shared_stages.cuh"

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(gated_attention_inputs);
TGRAPH_STAGE_KERNELS(delta_net_inputs);

}  // namespace tgraph::gpu::detail
