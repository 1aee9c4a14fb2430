#pragma once

#include "entries.hpp"
#include "shared_kernels.cuh"

template <class Architecture> tgraph::detail::entry_points tgraph::detail::gpu_entry_points() {
  return {gpu::load<Architecture>, gpu::describe<Architecture>};
}
