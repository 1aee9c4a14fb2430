#pragma once

#include <tgraph/cuda/body.cuh>
#include <tgraph/cuda/hopper.cuh>

#include <type_traits>

namespace tgraph::gpu::detail {

struct launch_shape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
};

/// Launches a step's kernels, each as a dependent of the last where the card allows it. So every kernel calls
/// `wait_for_previous_kernel` before it touches anything but weights.
struct launcher {
  const detail::card& card;
  cudaStream_t stream;
  step_view step;
  int tokens;

  template <class... Argument>
  void operator()(void (*kernel)(Argument...), const launch_shape& shape, const std::type_identity_t<Argument>&... arguments) const {
    if (shape.shared_bytes > 48 << 10) {  // Always to the card's limit, so that threads cannot undo each other's.
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, card.shared_bytes), "reserving shared memory");
    }
    cudaLaunchAttribute dependent{};
    dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    dependent.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t configuration{shape.blocks, dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes), stream, &dependent, card.compiled_for >= 90 ? 1U : 0U};
    void* pointers[] = {const_cast<Argument*>(&arguments)...};
    check(cudaLaunchKernelExC(&configuration, reinterpret_cast<const void*>(kernel), pointers), "launching a kernel");
  }
};

}  // namespace tgraph::gpu::detail
