#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/plan/options.hpp>

#include <cstddef>

namespace tgraph::detail {

/// What CUDA takes for its context, its kernels and its graphs, with some to spare.
inline constexpr std::size_t cuda_own_bytes = std::size_t{768} << 20;

/// What `options::gpu_memory` leaves for a model's own allocations.
inline std::size_t cuda_budget(const options& wanted) {
  if (wanted.gpu_memory == 0) return ~std::size_t{0};
  return wanted.gpu_memory > cuda_own_bytes ? wanted.gpu_memory - cuda_own_bytes : 0;
}

/// For a loader that has no code for the CPU to turn to.
inline void refuse_fitting(const options& wanted) {
  require(wanted.gpu_memory == 0 && wanted.gpu_layers < 0,
          "the options \"gpu_memory\" and \"gpu_layers\" are for tgraph::load, which can also use the CPU");
}

}  // namespace tgraph::detail
