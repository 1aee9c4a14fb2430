#include <tgraph/models/gemma3.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::gemma3>();
template split_entry_points gpu_split_entry_points<models::gemma3>();

}  // namespace tgraph::detail
