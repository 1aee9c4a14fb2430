#include <tgraph/models/phi3.hpp>
#include <tgraph/models/qwen.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::qwen2>();
template entry_points cpu_entry_points<models::phi3<false>>();
template entry_points cpu_entry_points<models::phi3<true>>();

}  // namespace tgraph::detail
