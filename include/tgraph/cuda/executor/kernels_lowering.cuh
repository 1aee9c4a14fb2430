#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cuda/executor/graph_cache.cuh>
#include <tgraph/cuda/executor/stage_list.cuh>

#include <cstring>
#include <span>

namespace tgraph::gpu::detail {

/// Kernels read a step from this table, so that one graph serves every step of its signature.
struct step_table {
  int outputs[most_outputs];
  int segment_starts[most_segments + 1];

  step_row output_rows[most_outputs];
  step_row rows[1];  ///< As many as the batch.

  static std::size_t bytes(int tokens) { return sizeof(step_table) + (tokens - 1) * sizeof(step_row); }

  step_signature fill(const step& step) {
    const int tokens = static_cast<int>(step.rows.size());
    int segments = 0;
    for (int i = 0; i < tokens; ++i)
      if (i == 0 || step.rows[i].sequence != step.rows[i - 1].sequence) segment_starts[segments++] = i;
    segment_starts[segments] = tokens;
    std::memcpy(rows, step.rows.data(), step.rows.size_bytes());
    for (std::size_t i = 0; i < step.outputs.size(); ++i) output_rows[i] = step.rows[outputs[i] = step.outputs[i]];
    return {tokens, static_cast<int>(step.outputs.size()), segments};
  }
};

/// A kernel fetches the table from the host sooner than a copy executor does.
template <int = 0> __global__ void fetch_words(const word* from, word* to, int count) {
  wait_for_previous_kernel();
  if (const int index = blockIdx.x * blockDim.x + threadIdx.x; index < count)
    to[index] = static_cast<const volatile word*>(from)[index];
}

/// Moves the rows whose logits are wanted to the front, so that the head sees no others. They are in ascending order.
template <int = 0> __global__ void keep_only_outputs(float* hidden, int stride, const int* outputs, int count) {
  wait_for_previous_kernel();
  const std::size_t column = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = 0; i < count && column < stride; ++i)
    hidden[column + std::size_t{1} * i * stride] = hidden[column + std::size_t{1} * outputs[i] * stride];
}

/// A kernel for each stage.
class kernels_lowering {
 public:
  kernels_lowering(const bound_model& model, const erased_program& program, const card& card, int most_tokens)
      : model_(&model), stages_(model, program, card, most_tokens, memory_plan::reuse) {
    for (std::size_t index = 0; index < stages_.stages().size(); ++index) {
      if (!stages_.stages()[index].is_in_head()) first_in_head_ = index + 1;
      if (stages_.stages()[index].joins_ranks && model.peers && !model.peers->is_capturable())
        piece_starts_.insert(piece_starts_.end(), {index, index + 1});
    }
    piece_starts_.push_back(stages_.stages().size());
  }

  /// A step is one piece, unless the host has to join the ranks. Then every odd piece is such a stage.
  int pieces() const { return static_cast<int>(piece_starts_.size()) - 1; }

  std::size_t work_space_bytes() const { return stages_.work_space_bytes(); }

  std::size_t records_bytes() const { return stages_.records_bytes(); }

  void place(const addresses& where, std::uintptr_t records, cudaStream_t stream) {
    stages_.place(where, records, stream);
    head_input_ = pointer_to<float>(where.work_space + stages_.memory().offsets[model_->head_input_buffer]);
  }

  void launch(int piece, launcher launch, int outputs, const step_table* on_host, step_table* table) const {
    const int words = static_cast<int>(step_table::bytes(launch.tokens) / sizeof(word));
    if (piece == 0)
      launch(fetch_words<>, {dim3(divide_up(words, 256)), 256}, reinterpret_cast<const word*>(on_host),
             reinterpret_cast<word*>(table), words);
    std::size_t index = piece_starts_[piece];
    const std::size_t end = piece_starts_[piece + 1];
    for (; index < lesser(end, first_in_head_); ++index) stages_.launch(index, launch);
    if (outputs == 0 || index == end) return;
    if (outputs < launch.tokens && index == first_in_head_) {
      const int stride = memory_plan::token_stride(model_->buffer_sizes[model_->head_input_buffer]);
      launch(keep_only_outputs<>, {dim3(divide_up(stride, 256)), 256}, head_input_, stride, table->outputs, outputs);
    }
    launch.tokens = outputs;
    launch.step.rows = table->output_rows;
    for (; index < end; ++index) stages_.launch(index, launch);
  }

  /// Launches the stages of the last step again, with events between them that keep them from overlapping.
  void time_stages(launcher launch, std::span<stage_report> reports) const {
    std::vector<owned_event> events;
    for (std::size_t index = 0; index <= stages_.stages().size(); ++index) {
      if (index > 0 && stages_.stages()[index - 1].is_in_head()) launch.tokens = 1;
      if (index > 0) stages_.launch(index - 1, launch);
      check(cudaEventRecord(events.emplace_back(make_event(cudaEventDefault)).get(), launch.stream),
            "recording an event");
    }
    check(cudaStreamSynchronize(launch.stream), "running a step");
    for (std::size_t index = 0; index < stages_.stages().size(); ++index) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, events[index].get(), events[index + 1].get()), "reading an event");
      reports[stages_.stages()[index].op].microseconds += 1e3 * milliseconds;
    }
  }

 private:
  const bound_model* model_;
  stage_list stages_;
  float* head_input_ = nullptr;
  std::size_t first_in_head_ = 0;
  std::vector<std::size_t> piece_starts_{0};
};

}  // namespace tgraph::gpu::detail
