#include <tgraph/models/llama.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

static_assert(gpu::detail::share_step_kernel<models::llama<true>, models::llama<false>>);

template entry_points gpu_entry_points<models::llama<true>>();
template split_entry_points gpu_split_entry_points<models::llama<true>>();

}  // namespace tgraph::detail
