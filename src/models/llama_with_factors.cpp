#include <tgraph/models/llama.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::llama<true>>();
template split_entry_points cpu_split_entry_points<models::llama<true>>();

}  // namespace tgraph::detail
