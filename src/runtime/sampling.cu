#include <tgraph/cuda/draw_kernels.cuh>

namespace tgraph::gpu::detail {

template void launch_draws<>(const draw_batch&, const launcher&);

}  // namespace tgraph::gpu::detail
