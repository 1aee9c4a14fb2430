#include "nextn_entries.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::nextn<models::qwen35moe>>();

}  // namespace tgraph::detail
