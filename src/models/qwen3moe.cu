#include <tgraph/models/qwen3moe.hpp>

#include "gpu_entries.cuh"
#include "shared_stages.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::qwen3moe>();
template split_entry_points gpu_split_entry_points<models::qwen3moe>();

}  // namespace tgraph::detail
