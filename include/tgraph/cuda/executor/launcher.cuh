#pragma once

#include <tgraph/cuda/device/element_type.hpp>
#include <tgraph/cuda/executor/step_kernel/protocol.cuh>

#include <type_traits>

namespace tgraph::gpu::detail {

struct launch_shape {
  dim3 blocks;
  int threads;
  int shared_bytes = 0;
  int cluster = 1;
};

/// Says that a stage's last kernel has also written the input of the next, in the form that its first would.
struct handover {
  const void* record = nullptr;  ///< The next's, on the host.
  int tokens = 0;
  int parity = 0;
  result_form form = result_form::floats;  ///< With any other, it has written nothing into the scratch.
};

/// Launches a step's kernels, each as a dependent of the last where the GPU allows it. So every kernel calls
/// `wait_for_previous_kernel` before it touches anything that the last one may.
struct launcher {
  const device_limits& gpu;
  cudaStream_t stream;
  step_view step;
  int tokens = 0;
  step_signature signature{};
  step_table table{};                    ///< On the device.
  detail::handover* handover = nullptr;  ///< Null if stages are launched apart.
  bool overlaps = gpu.has_dependent_launch();
  bool streams_experts = false;  ///< See `expert_streamer`.

  // Of the stage that is being launched.
  step_kernel shared_kernel = nullptr;
  const byte* record = nullptr;  ///< On the device.
  step_kernel_needs needs{};
  first_reads next_reads{};               ///< Of the following one.
  const void* next_projection = nullptr;  ///< Its record on the host, if it is one.
  bool feeds_only_next = false;           ///< Nothing else reads its results.

  bool is_short() const { return tokens <= most_decode_tokens && !signature.is_short_as_long; }
  bool has_prepared(const void* stage) const { return is_handed_to(stage) && handover->form != result_form::bfloats; }
  result_form form_given_to(const void* stage) const {
    return is_handed_to(stage) ? handover->form : result_form::floats;
  }
  bool is_handed_to(const void* stage) const {
    return handover != nullptr && handover->record == stage && handover->tokens == tokens;
  }
  bool fits_step_kernel() const { return needs.least_bytes() <= gpu.shared_bytes; }

  /// Runs the stage in the step kernel. Its ring takes all the shared memory that is left, which also keeps two blocks
  /// from sharing a multiprocessor, as they would when they start early.
  void in_step_kernel(int blocks, int blocks_each) const {
    first_reads next = next_reads;
    next.bytes_each = lesser<std::size_t>(next.bytes_each, gpu.l2_bytes / 12 / (next.starts[1] != nullptr ? 2 : 1));
    const step_arguments arguments{.records = record,
                                   .record_stride = needs.record_stride,
                                   .stages = 1,
                                   .tokens = tokens,
                                   .blocks_each = blocks_each,
                                   .layout = {needs, gpu.shared_bytes, {3 * chunk_bytes}},
                                   .step = step,
                                   .next_reads = next};
    (*this)(shared_kernel, {dim3(blocks), threads_with_producer, gpu.shared_bytes}, arguments);
  }

  /// Makes later launches read the step from a table.
  void use(step_table on_device, step_signature filled) {
    table = on_device;
    signature = filled;
    tokens = filled.tokens;
    step.rows = table.rows();
    step.segment_starts = table.segment_starts(filled);
  }

  template <class... Argument>
  void operator()(void (*kernel)(Argument...), const launch_shape& shape,
                  const std::type_identity_t<Argument>&... arguments) const {
    if (shape.shared_bytes > 48 << 10) {  // Always to the GPU's limit, so that threads cannot undo each other's.
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, gpu.shared_bytes),
            "reserving shared memory");
    }
    cudaLaunchAttribute attributes[2] = {};
    unsigned count = 0;
    if (overlaps) {
      attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[count++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster > 1) {
      attributes[count].id = cudaLaunchAttributeClusterDimension;
      attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
    }
    const cudaLaunchConfig_t configuration{
        shape.blocks, dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes), stream, attributes, count};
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
