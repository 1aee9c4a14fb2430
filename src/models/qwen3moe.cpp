#include <tgraph/models/qwen3moe.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::qwen3moe>();
template split_entry_points cpu_split_entry_points<models::qwen3moe>();

}  // namespace tgraph::detail
