#include <tgraph/models/llama.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::llama<false>>();
template entry_points gpu_entry_points<models::llama<true>>();

bool has_usable_gpu() { return gpu::is_available(); }

}  // namespace tgraph::detail
