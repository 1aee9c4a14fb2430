#include <tgraph/cuda/common_stages.cuh>

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(ops::embedding);
TGRAPH_STAGE_KERNELS(ops::matmul);
TGRAPH_STAGE_KERNELS(residual_projection);
TGRAPH_STAGE_KERNELS(gated_projection);
TGRAPH_STAGE_KERNELS(head_projection);

}  // namespace tgraph::gpu::detail
