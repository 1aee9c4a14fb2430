#include <tgraph/models/nextn.hpp>

#include "gpu_entries.cuh"
#include "shared_stages.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::nextn<models::qwen35moe>>();

}  // namespace tgraph::detail
