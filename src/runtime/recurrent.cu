#include <tgraph/cuda/recurrent/delta_net.cuh>
#include <tgraph/cuda/recurrent/store_state.cuh>

namespace tgraph::gpu::detail {

template void launch_state_copy<>(const input_view&, const state_view&, const launcher&);
template void launch_delta_net<>(const delta_net_parameters&, const chunk_plan&, const launcher&);

}  // namespace tgraph::gpu::detail
