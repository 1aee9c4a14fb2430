#pragma once

#include <tgraph/cuda/load.cuh>

#include "entries.hpp"

template <class Architecture> tgraph::detail::entry_points tgraph::detail::gpu_entry_points() {
  return {gpu::load<Architecture>, gpu::describe<Architecture>};
}
