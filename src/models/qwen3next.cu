#include <tgraph/models/qwen35.hpp>

#include "gpu_entries.cuh"
#include "shared_stages.cuh"

namespace tgraph::detail {

static_assert(gpu::detail::share_step_kernel<models::qwen3next, models::qwen35moe>);

template entry_points gpu_entry_points<models::qwen3next>();
template split_entry_points gpu_split_entry_points<models::qwen3next>();

}  // namespace tgraph::detail
