#include <tgraph/cuda/common_stages.cuh>
#include <tgraph/cuda/engine.cuh>

#include <tgraph/runtime/gpu_obstacle.hpp>

#include "device.hpp"

bool tgraph::detail::has_usable_gpu() { return gpu::is_available(); }

std::string tgraph::gpu_obstacle() { return gpu::obstacle(); }

namespace tgraph::gpu::detail {

TGRAPH_STAGE_KERNELS(three_projections);
template void launch_prompt_attention<>(const attention_core&, const prompt_plan&, const launcher&);
template std::unique_ptr<tgraph::detail::engine> make_engine<>(bound_model&&, const compiled_model&, const options&);
template model start_engine<>(bound_model&&, const compiled_model&, const options&);
template plan_report describe_engine<>(bound_model&&, const compiled_model&, const options&);

}  // namespace tgraph::gpu::detail
