#include <tgraph/cuda/draw_kernels.cuh>
#include <tgraph/cuda/expert_sort_kernel.cuh>

namespace tgraph::gpu::detail {

template void launch_draws<>(const draw_batch&, const launcher&);
template void launch_sort<>(const expert_choice&, int, int*, const expert_blocks&, const launcher&);

}  // namespace tgraph::gpu::detail
