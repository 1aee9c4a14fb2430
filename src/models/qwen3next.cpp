#include <tgraph/models/qwen35.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::qwen3next>();
template split_entry_points cpu_split_entry_points<models::qwen3next>();

}  // namespace tgraph::detail
