// The matmul for steps of 17 to 512 tokens, which is the same for every model.
#include <tgraph/cuda/matmul/stream_k/multiply.cuh>

namespace tgraph::gpu::detail {

template void launch_stream_k<>(const stream_k_plan&, const launcher&);
template void launch_preparation<>(const projection_core&, const stream_k_plan&, const expert_choice&, const launcher&);

}  // namespace tgraph::gpu::detail
