// The GPU's executor, and the kernels that are the same for every model.
#include <tgraph/cuda/attention/batch.cuh>
#include <tgraph/cuda/attention/prefill.cuh>
#include <tgraph/cuda/attention/wide.cuh>
#include <tgraph/cuda/executor/executor.ipp>
#include <tgraph/cuda/experts/expert_sort.ipp>
#include <tgraph/cuda/recurrent/delta_net.cuh>
#include <tgraph/cuda/recurrent/store_state.cuh>
#include <tgraph/cuda/sampling/sampling.ipp>

namespace tgraph::gpu::detail {

template void launch_batch_attention<>(const attention_core&, const batch_attention_plan&, const launcher&);
template void launch_prefill_attention<>(const attention_core&, const prefill_plan&, const launcher&);
template void launch_wide_attention<>(const attention_core&, const prefill_plan&, const launcher&);
template void launch_sort<>(const expert_choice&, int, const expert_blocks&, const launcher&);
template void launch_state_copy<>(const input_view&, const state_view&, const launcher&);
template void launch_delta_net<>(const delta_net_parameters&, const chunk_plan&, const launcher&);

}  // namespace tgraph::gpu::detail
