#pragma once

#include <tgraph/models/loading/catalog.hpp>

namespace tgraph {

/// The whole tgraph command, for the architectures in a catalog. Call it once, from `main`, and return its result.
/// Unlike the library, it prints and handles signals. Link tgraph::command.
int run_command(int count, const char* const* words, const catalog& architectures);

}  // namespace tgraph
