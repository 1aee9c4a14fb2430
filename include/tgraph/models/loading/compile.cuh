#pragma once

#include <tgraph/models/loading/compile.hpp>
#include <tgraph/split/load.cuh>

namespace tgraph::gpu {
namespace detail {

template <architecture Architecture, const auto& Rules, bool HasSplits,
          class Kernels = own_kernels<Architecture, Rules>>
entry_points gpu_code() {
  entry_points code{.bind = bind_for_gpu<Architecture>,
                    .start = start_bound<Architecture, Kernels>,
                    .describe = describe_bound<Architecture, Rules>,
                    .is_available = is_available,
                    .obstacle = obstacle};
  if constexpr (HasSplits) code.ranks = rank_loader<Architecture, Rules, Kernels>;
  return code;
}

}  // namespace detail

/// An architecture for a `catalog`. It runs on a GPU and on the CPU.
template <named_architecture Architecture, const auto& Rules = rules::batch> compiled_architecture compile() {
  compiled_architecture all = cpu::compile<Architecture, Rules>();
  all.code.on_gpu = detail::gpu_code<Architecture, Rules, false>();
  return all;
}

/// One that can also be split. An illegal `tensor_parallel` policy is a compile error here.
template <named_architecture Architecture, const auto& Rules = rules::batch>
compiled_architecture compile_with_splits() {
  compiled_architecture all = cpu::compile_with_splits<Architecture, Rules>();
  all.code.on_gpu = detail::gpu_code<Architecture, Rules, true>();
  return all;
}

}  // namespace tgraph::gpu
