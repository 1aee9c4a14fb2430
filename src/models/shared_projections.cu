#include "shared_kernels.cuh"

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(residual_projection);
TGRAPH_STAGE_KERNELS(gated_projection);
TGRAPH_STAGE_KERNELS(head_projection);

}  // namespace tgraph::gpu::detail
