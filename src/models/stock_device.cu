#include <tgraph/cuda/resources.cuh>

#include "entries.hpp"

bool tgraph::detail::has_usable_gpu() { return gpu::is_available(); }
