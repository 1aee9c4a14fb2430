#include <tgraph/models/qwen35.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::qwen35moe>();
template split_entry_points cpu_split_entry_points<models::qwen35moe>();

}  // namespace tgraph::detail
