#include <tgraph/models/nextn.hpp>

#include "cpu_entries.hpp"

namespace tgraph::detail {

template entry_points cpu_entry_points<models::nextn<models::qwen35moe>>();

}  // namespace tgraph::detail
