#pragma once

#include <tgraph/cuda/executor/compiled_model.cuh>
#include <tgraph/cuda/executor/planning/memory_layout.hpp>
#include <tgraph/cuda/executor/planning/step_plan.hpp>

#include <new>
#include <span>
#include <vector>

namespace tgraph::gpu::detail {

/// Where a step's logits go: they cross to the host as they are computed, or stay on the device.
struct logits_places {
  float* sent;
  float* kept;
};

/// A plan whose records are on the device, once for each place that its logits can go.
class placed_plan {
 public:
  placed_plan(const step_plan& planned, std::span<const stage_kernels> kernels, step_kernel shared_kernel)
      : plan(planned), shared_kernel(shared_kernel), kernels_(kernels) {}

  void place(buffer_table buffers, std::uintptr_t kernel_scratch, logits_places logits, bump_allocator& memory,
             cudaStream_t stream) {
    activations_ = buffers.pointer<byte>({activations_buffer});
    for (const bool keeps_logits : {false, true}) {
      buffers.place(logits_buffer, keeps_logits ? logits.kept : logits.sent);
      step_plan::records& written = on_host_[keeps_logits] = plan.write_records(buffers, kernel_scratch);
      for (std::size_t index = 0; index < plan.stages.size(); ++index)
        new (&written.bytes[index * plan.record_stride]) stage_header{kernels_[plan.stages[index].kind].place};
      on_device_[keeps_logits] = pointer_to<byte>(memory.take(plan.records_bytes()));
      check(cudaMemcpyAsync(on_device_[keeps_logits], written.bytes.data(), plan.records_bytes(),
                            cudaMemcpyHostToDevice, stream),
            "copying the plan");
    }
  }

  /// Launches a stage as kernels of its own.
  void launch(int index, bool keeps_logits, launcher launch) const {
    const named_range range(plan.stages[index].name);
    const step_plan::records& written = on_host_[keeps_logits];
    const stage_needs& needs = written.needs[index];
    launch.shared_kernel = shared_kernel;
    launch.record = record_on_device(index, keeps_logits);
    launch.needs = {needs.shared_bytes_for(launch.tokens), plan.record_stride, 1, needs.codebooks};
    const byte* record = &written.bytes[index * plan.record_stride + sizeof(stage_header)];
    if (index + 1 < std::ssize(written.needs)) {
      launch.feeds_only_next = plan.stages[index].feeds_only_next;
      launch.next_reads = written.needs[index + 1].reads;
      if (written.needs[index + 1].is_projection) launch.next_projection = record + plan.record_stride;
    }
    kernels_[plan.stages[index].kind].launch(record, launch);
  }

  /// Adds the times of a run of kernels to the reports. Events between them keep them from overlapping.
  void time_kernels(const run& part, launcher launch, int head_tokens, std::span<stage_report> reports) const {
    std::vector<owned_event> events;
    handover between_stages;
    launch.handover = &between_stages;
    for (int index = part.first - 1; index < part.end; ++index) {
      if (index >= part.first && plan.stages[index].is_in_head) launch.tokens = head_tokens;
      if (index >= part.first) this->launch(index, false, launch);
      check(cudaEventRecord(events.emplace_back(make_event(cudaEventDefault)).get(), launch.stream),
            "recording an event");
    }
    check(cudaStreamSynchronize(launch.stream), "running a step");
    for (int i = 0; i < part.end - part.first; ++i) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, events[i].get(), events[i + 1].get()), "reading an event");
      reports[plan.stages[part.first + i].kind].microseconds += 1e3 * milliseconds;
    }
  }

  const byte* record_on_device(int index, bool keeps_logits) const {
    return on_device_[keeps_logits] + index * plan.record_stride;
  }

  byte* activations() const { return activations_; }
  float* values_of(const stage_operand& activation) const {
    return reinterpret_cast<float*>(activations_ + activation.data.offset);
  }

  /// The first matrix that a step streams, or null.
  const byte* first_weights() const {
    for (const stage_needs& each : on_host_[0].needs)
      if (each.reads.starts[0] != nullptr) return each.reads.starts[0];
    return nullptr;
  }

  const step_plan& plan;
  const step_kernel shared_kernel;

 private:
  std::span<const stage_kernels> kernels_;
  step_plan::records on_host_[2];
  byte* on_device_[2] = {};
  byte* activations_ = nullptr;
};

}  // namespace tgraph::gpu::detail
