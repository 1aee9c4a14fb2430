#include "entries.hpp"
#include "shared_kernels.cuh"

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(three_projections);
template void launch_prompt_attention<>(const attention_core&, const prompt_plan&, const launcher&);

}  // namespace tgraph::gpu::detail

bool tgraph::detail::has_usable_gpu() { return gpu::is_available(); }
