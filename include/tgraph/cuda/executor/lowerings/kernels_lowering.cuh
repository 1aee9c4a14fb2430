#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cuda/executor/lowerings/placed_plan.cuh>
#include <tgraph/cuda/executor/offload/expert_streamer.cuh>

#include <vector>

namespace tgraph::gpu::detail {

/// A kernel fetches the table from the host sooner than a copy engine does.
template <int = 0> __global__ void fetch_words(const word* from, word* to, int count) {
  wait_for_previous_kernel();
  if (const int index = blockIdx.x * blockDim.x + threadIdx.x; index < count)
    to[index] = static_cast<const volatile word*>(from)[index];
}

inline void send_table(step_table on_host, const launcher& launch) {
  const int words = static_cast<int>(step_table::bytes(launch.signature) / sizeof(word));
  launch(fetch_words<>, {dim3(divide_up(words, 256)), 256}, reinterpret_cast<const word*>(on_host.start),
         reinterpret_cast<word*>(launch.table.start), words);
}

/// Moves the rows whose logits are wanted to the front, so that the head sees no others. They are in ascending order.
template <int = 0> __global__ void keep_only_outputs(float* hidden, int stride, const int* outputs, int count) {
  wait_for_previous_kernel();
  const std::size_t column = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = 0; i < count && column < stride; ++i)
    if (outputs[i] != i)
      hidden[column + std::size_t{1} * i * stride] = hidden[column + std::size_t{1} * outputs[i] * stride];
}

/// A kernel for each stage of a whole step. The head sees only the rows whose logits are wanted.
class kernels_lowering : public placed_plan {
 public:
  kernels_lowering(const step_plan& planned, std::span<const stage_kernels> kernels, step_kernel shared_kernel,
                   const communicator* peers)
      : placed_plan(planned, kernels, shared_kernel) {
    const int stages = static_cast<int>(plan.stages.size());
    for (int index = 0; index < stages; ++index) {
      if (!plan.stages[index].is_in_head) first_in_head_ = index + 1;
      if (plan.stages[index].joins_ranks && peers != nullptr && !peers->is_capturable())
        piece_starts_.insert(piece_starts_.end(), {index, index + 1});
    }
    piece_starts_.push_back(stages);
  }

  /// A step is one piece, unless the host has to join the ranks. Then every odd piece is such a stage.
  int pieces() const { return static_cast<int>(piece_starts_.size()) - 1; }

  void launch_piece(int piece, launcher launch, expert_streamer* streamer = nullptr) const {
    const step_signature step = launch.signature;
    const step_table table = launch.table;
    handover between_stages;
    launch.handover = &between_stages;
    launch.streams_experts = streamer != nullptr;
    int index = piece_starts_[piece];
    const int end = piece_starts_[piece + 1];
    for (; index < lesser(end, first_in_head_); ++index) {
      launch.overlaps = index > 0 && launch.gpu.has_dependent_launch();  // Kernels read the table before they wait.
      if (streamer != nullptr) streamer->before(index, launch.stream);
      this->launch(index, step.keeps_logits, launch);
      if (streamer != nullptr) streamer->after(index, launch.stream);
    }
    if (step.outputs == 0 || index == end) return;
    if (const int stride = plan.head_input.token_stride; step.outputs < step.tokens && index == first_in_head_)
      launch(keep_only_outputs<>, {dim3(divide_up(stride, 256)), 256}, values_of(plan.head_input), stride,
             table.outputs(step), step.outputs);
    launch.tokens = step.outputs;
    launch.step.rows = table.output_rows(step);
    for (; index < end; ++index) this->launch(index, step.keeps_logits, launch);
  }

 private:
  int first_in_head_ = 0;
  std::vector<int> piece_starts_{0};
};

}  // namespace tgraph::gpu::detail
