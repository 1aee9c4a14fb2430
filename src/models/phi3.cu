#include <tgraph/models/phi3.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::phi3>();

}  // namespace tgraph::detail
