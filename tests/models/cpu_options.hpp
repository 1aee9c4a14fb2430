#pragma once

#include <tgraph/plan/options.hpp>

namespace tgraph::testing {

inline const options on_cpu{.device = device::cpu, .threads = 1};

}  // namespace tgraph::testing
