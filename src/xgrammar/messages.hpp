#pragma once

#include <string>

namespace tgraph::detail {

/// XGrammar warns where it would let through what a schema forbids. This takes the first such message on this thread.
std::string take_xgrammar_warning();

}  // namespace tgraph::detail
