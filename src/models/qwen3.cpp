#include <tgraph/models/qwen.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::qwen3>();
template split_entry_points cpu_split_entry_points<models::qwen3>();

}  // namespace tgraph::detail
