#pragma once

#include "choice.hpp"

namespace tgraph::detail {

// These read the hub's descriptions of a revision and of its tree. What they accept is safe to use in paths.
std::string parse_commit(std::string_view revision);
std::vector<hub_file> parse_files(std::string_view tree);

}  // namespace tgraph::detail
