#include <tgraph/models/qwen.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::qwen2>();
template split_entry_points cpu_split_entry_points<models::qwen2>();

}  // namespace tgraph::detail
