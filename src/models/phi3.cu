#include <tgraph/models/llama.hpp>
#include <tgraph/models/phi3.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

static_assert(gpu::detail::share_step_kernel<models::phi3, models::llama<false>>);

template entry_points gpu_entry_points<models::phi3>();
template split_entry_points gpu_split_entry_points<models::phi3>();

}  // namespace tgraph::detail
