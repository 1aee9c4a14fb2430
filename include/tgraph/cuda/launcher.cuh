#pragma once

#include <tgraph/cuda/ring.cuh>

#include <type_traits>

namespace tgraph::gpu::detail {

/// A step as kernels see it.
struct step_view {
  const step_row* rows;
  const int* segment_starts;  ///< The first row of each sequence in the step, and then the number of rows.
  const int* page_tables;
  int pages_each;
  int* counters;  ///< `most_counters` of them, which are zero between kernels.
  detail::alarm alarm;

  TGRAPH_DEVICE const int* pages_of(const step_row& row) const { return page_tables + static_cast<std::size_t>(row.sequence) * pages_each; }
};

inline constexpr int most_counters = 4096;

/// True for the last of `count` warps to call it, which can then read what all of them wrote before.
TGRAPH_DEVICE bool arrives_last(int& counter, int count) {
  int earlier = 0;
  __threadfence();
  __syncwarp();
  if (threadIdx.x % 32 == 0) earlier = static_cast<int>(atomicInc(reinterpret_cast<word*>(&counter), count - 1));
  if (__shfl_sync(all_lanes, earlier, 0) != count - 1) return false;
  __threadfence();
  return true;
}

struct launch_shape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
};

/// Launches a step's kernels, each as a dependent of the last where the card allows it. So every kernel calls
/// `wait_for_previous_kernel` before it touches anything that the last one may.
struct launcher {
  const detail::card& card;
  cudaStream_t stream;
  step_view step;
  int tokens;
  int segments = 1;
  first_reads next_reads{};  ///< Of the following stage.

  template <class... Argument>
  void operator()(void (*kernel)(Argument...), const launch_shape& shape, const std::type_identity_t<Argument>&... arguments) const {
    if (shape.shared_bytes > 48 << 10) {  // Always to the card's limit, so that threads cannot undo each other's.
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, card.shared_bytes), "reserving shared memory");
    }
    cudaLaunchAttribute dependent{};
    dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    dependent.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t configuration{shape.blocks, dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes), stream, &dependent, card.compiled_for >= 90 && tuning("PDL", 1) ? 1U : 0U};
    void* pointers[] = {const_cast<Argument*>(&arguments)...};
    check(cudaLaunchKernelExC(&configuration, reinterpret_cast<const void*>(kernel), pointers), "launching a kernel");
  }
};

/// Waits for a step's kernels. If one gave up, it silences the alarm and throws.
inline void finish_step(cudaStream_t stream, const alarm& bell) {
  check(cudaStreamSynchronize(stream), "running a step");
  if (*bell.on_host == no_alarm) return;
  *bell.on_host = no_alarm;
  check(cudaMemsetAsync(bell.on_device, 0, sizeof(word), stream), "clearing an alarm");
  fail("a kernel timed out; the step can be tried again, or with the kernels lowering if other work shares the GPU");
}

}  // namespace tgraph::gpu::detail
