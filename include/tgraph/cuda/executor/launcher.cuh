#pragma once

#include <tgraph/cuda/executor/step_kernel/protocol.cuh>

#include <type_traits>

namespace tgraph::gpu::detail {

struct launch_shape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
};

/// Launches a step's kernels, each as a dependent of the last where the GPU allows it. So every kernel calls
/// `wait_for_previous_kernel` before it touches anything that the last one may.
struct launcher {
  const detail::card& card;
  cudaStream_t stream;
  step_view step;
  int tokens;
  int segments = 1;
  step_kernel shared_kernel = nullptr;
  const byte* record = nullptr;  ///< The stage's, on the device.

  int record_bytes = 0;
  codebook_set codebooks{};
  first_reads next_reads{};  ///< Of the following stage.

  /// Whether a stage that needs `shared_bytes` leaves room for a ring.
  bool fits_step_kernel(int shared_bytes) const {
    return ring_offset(shared_bytes) + record_queue::bytes(record_bytes, 1) + 2 * chunk_bytes <=
           card.shared_bytes - codebook_layout::single_bytes(codebooks);
  }

  /// Runs the stage in the step kernel. Its ring takes all the shared memory that is left, which also keeps two blocks
  /// from sharing a multiprocessor, as they would when they start early.
  void in_step_kernel(int blocks, int blocks_each, int shared_bytes) const {
    require(fits_step_kernel(shared_bytes), error_kind::device_failure, "a stage needs more shared memory than the ",
            card.name, " has");
    const int offset = ring_offset(shared_bytes);
    const codebook_layout books(codebooks, card.shared_bytes);
    const ring_settings ring{static_cast<word>(offset + record_queue::bytes(record_bytes, 1)),
                             static_cast<word>(card.shared_bytes - books.bytes),
                             {3 * chunk_bytes}};
    first_reads next = next_reads;
    next.bytes_each = lesser<std::size_t>(next.bytes_each, card.l2_bytes / 12 / (next.starts[1] != nullptr ? 2 : 1));
    const step_arguments arguments{.records = record,
                                   .record_stride = record_bytes,
                                   .records_offset = offset,
                                   .stages = 1,
                                   .tokens = tokens,
                                   .blocks_each = blocks_each,
                                   .ring = ring,
                                   .codebooks = books,
                                   .step = step,
                                   .next_reads = next};
    (*this)(shared_kernel, {dim3(blocks), threads_with_producer, card.shared_bytes}, arguments);
  }

  template <class... Argument>
  void operator()(void (*kernel)(Argument...), const launch_shape& shape,
                  const std::type_identity_t<Argument>&... arguments) const {
    if (shape.shared_bytes > 48 << 10) {  // Always to the GPU's limit, so that threads cannot undo each other's.
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, card.shared_bytes),
            "reserving shared memory");
    }
    cudaLaunchAttribute dependent{};
    dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    dependent.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t configuration{
        shape.blocks, dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes),
        stream,       &dependent,          card.compiled_for >= 90 ? 1U : 0U};
    void* pointers[] = {static_cast<void*>(const_cast<Argument*>(&arguments))...};
    check(cudaLaunchKernelExC(&configuration, reinterpret_cast<const void*>(kernel), pointers), "launching a kernel");
  }
};

/// Waits for a step's kernels. If one gave up, it silences the alarm and throws.
inline void finish_step(cudaStream_t stream, const step_view& step) {
  const alarm& alarm = step.alarm;
  check(cudaStreamSynchronize(stream), "running a step");
  if (*alarm.on_host == no_alarm) return;
  *alarm.on_host = no_alarm;
  check(cudaMemsetAsync(alarm.on_device, 0, sizeof(word), stream), "clearing an alarm");
  check(cudaMemsetAsync(step.counters, 0, most_counters * sizeof(int), stream), "clearing an alarm");
  fail(error_kind::device_failure,
       "a kernel timed out, perhaps because other work shares the GPU; the step can be tried again");
}

}  // namespace tgraph::gpu::detail
