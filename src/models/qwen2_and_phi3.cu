#include <tgraph/models/phi3.hpp>
#include <tgraph/models/qwen.hpp>

#include "gpu_entries.cuh"

namespace tgraph::detail {

template entry_points gpu_entry_points<models::qwen2>();
template entry_points gpu_entry_points<models::phi3<false>>();
template entry_points gpu_entry_points<models::phi3<true>>();

}  // namespace tgraph::detail
