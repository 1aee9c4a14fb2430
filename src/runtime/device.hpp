#pragma once

namespace tgraph::detail {

/// `gpu::is_available`, for files that nvcc does not compile.
bool has_usable_gpu();

}  // namespace tgraph::detail
