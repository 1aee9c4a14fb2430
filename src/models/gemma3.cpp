#include <tgraph/models/gemma3.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::gemma3>();
template split_entry_points cpu_split_entry_points<models::gemma3>();

}  // namespace tgraph::detail
