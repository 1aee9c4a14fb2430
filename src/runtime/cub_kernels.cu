#include <tgraph/cuda/experts/expert_sort_kernel.cuh>
#include <tgraph/cuda/sampling/kernels.cuh>

namespace tgraph::gpu::detail {

template void launch_samples<>(const sample_batch&, const launcher&);
template void launch_sort<>(const expert_choice&, int, int*, const expert_blocks&, const launcher&);

}  // namespace tgraph::gpu::detail
