#include <tgraph/cuda/common_stages.cuh>
#include <tgraph/cuda/executor/executor.cuh>

#include <tgraph/runtime/gpu_obstacle.hpp>

#include "device.hpp"

bool tgraph::detail::has_usable_gpu() { return gpu::is_available(); }

std::string tgraph::gpu_obstacle() { return gpu::obstacle(); }

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(three_projections);
template void launch_prefill_attention<>(const attention_core&, const prefill_plan&, const launcher&);
template std::unique_ptr<tgraph::detail::backend> make_executor<>(bound_model&&, const compiled_model&, const options&);
template model start_executor<>(bound_model&&, const compiled_model&, const options&);
template plan_report describe_executor<>(bound_model&&, const compiled_model&, const options&);

}  // namespace tgraph::gpu::detail
