#include <tgraph/models/qwen35.hpp>

#include "gpu_entries.cuh"
#include "shared_stages.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::qwen35moe>();
template split_entry_points gpu_split_entry_points<models::qwen35moe>();

}  // namespace tgraph::detail
