#include "gpu_entries.cuh"

bool tgraph::detail::has_usable_gpu() { return gpu::is_available(); }
