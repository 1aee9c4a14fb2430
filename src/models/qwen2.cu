#include <tgraph/models/llama.hpp>
#include <tgraph/models/qwen.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

static_assert(gpu::detail::share_step_kernel<models::qwen2, models::llama<false>>);

template entry_points gpu_entry_points<models::qwen2>();
template split_entry_points gpu_split_entry_points<models::qwen2>();

}  // namespace tgraph::detail
