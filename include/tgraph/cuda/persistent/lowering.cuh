#pragma once

#include <tgraph/cuda/persistent/kernel.cuh>
#include <tgraph/runtime/clock.hpp>

#include <string>
#include <utility>

namespace tgraph::gpu::detail {

/// One cooperative kernel for a whole one-token step.
class persistent_lowering {
 public:
  persistent_lowering(const bound_model& model, const erased_program& program, persistent_kernel kernel, const card& card)
      : card_(&card), kernel_(kernel), stages_(model, program, card, 1, memory_plan::never_reuse) {
    const int queue_bytes = record_queue::bytes(static_cast<int>(stages_.stride()));
    int shared_bytes = 0;
    for (std::size_t index = stages_.stages().size(); index-- > 0;) {
      const char* name = stages_.stages()[index].name;
      const int needed = ring_offset(stages_.header(index).shared_bytes);
      if (needed + queue_bytes + 4 * chunk_bytes > card.shared_bytes) obstacle_ = concatenate("the stage \"", name, "\" needs too much shared memory");
      if (stages_.kind(index).needs_kernel_boundary) obstacle_ = concatenate("the stage \"", name, "\" needs a kernel of its own");
      shared_bytes = greater(shared_bytes, needed);
    }
    if (card.compiled_for != 90) obstacle_ = "this program was not built for sm_90";
    if (card.capability != 90) obstacle_ = concatenate("it needs a Hopper card, and this is a ", card.name);

    arguments_.record_stride = static_cast<int>(stages_.stride());
    arguments_.stages = static_cast<int>(stages_.stages().size());
    arguments_.records_offset = shared_bytes;
    arguments_.ring.begin = shared_bytes + queue_bytes;
    arguments_.ring.end = card.shared_bytes;
  }

  /// Why it cannot run, or nothing.
  const std::string& obstacle() const { return obstacle_; }

  /// Tagged buffers, and then the records.
  std::size_t work_space_bytes() const { return records_offset() + round_up(stages_.records().size(), 256); }

  void place(const addresses& where, const alarm& bell, cudaStream_t stream) {
    stages_.place(where);
    stream_ = stream;
    work_space_ = pointer_to<byte>(where.work_space);
    arguments_.records = work_space_ + records_offset();
    arguments_.ring.alarm = bell;
    check(cudaMemcpyAsync(work_space_ + records_offset(), stages_.records().data(), stages_.records().size(), cudaMemcpyHostToDevice, stream), "copying the plan");
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, card_->shared_bytes), "reserving shared memory");
  }

  /// Returns when the logits are in host memory.
  void run(const step_row& row, const int* pages, word* timeline = nullptr) {
    if (std::exchange(needs_reset_, true)) check(cudaMemsetAsync(work_space_, 0, records_offset(), stream_), "clearing the work space");
    arguments_.timeline = timeline;
    arguments_.row = row;
    arguments_.pages = pages;
    arguments_.tag = arguments_.tag == 1 ? 2 : 1;
    void* pointers[] = {&arguments_};
    check(cudaLaunchCooperativeKernel(kernel_, card_->multiprocessors, threads_with_producer, pointers, card_->shared_bytes, stream_),
          "launching the persistent kernel");
    finish_step(stream_, arguments_.ring.alarm);
    needs_reset_ = false;
  }

  /// Finds the best throttle for this card and model, one setting at a time. None of them can change a result.
  /// It uses the first cell of the cache, which must be free.
  void calibrate(const int* pages) {
    const auto time_step = [&] {
      const auto start = microseconds_now();
      run({}, pages);
      return microseconds_now() - start;
    };
    throttle best = arguments_.ring.throttle;
    auto best_time = time_step();
    const auto vary = [&]<class T>(T throttle::* setting, std::initializer_list<T> values) {
      const throttle start = best;
      for (const T value : values) {
        (arguments_.ring.throttle = start).*setting = value;
        const auto time = time_step() + time_step();
        if (time < 2 * best_time) {
          best_time = time / 2;
          best = arguments_.ring.throttle;
        }
      }
    };
    const auto pace = [&](double share) { return static_cast<float>(1 / (share * card_->bytes_per_nanosecond)); };
    vary(&throttle::nanoseconds_per_byte, {0.0F, pace(0.90), pace(0.93), pace(0.955), pace(0.98), pace(1.03), pace(1.15)});
    vary(&throttle::bytes_in_flight, {2U * chunk_bytes, 3U * chunk_bytes, 6U * chunk_bytes});
    
    vary(&throttle::credit, {512, 2048});
    vary(&throttle::nanoseconds_per_byte, {pace(0.915), pace(0.93), pace(0.945), pace(0.96), pace(0.975), pace(1.0), pace(1.06)});
    arguments_.ring.throttle = best;
    if (tuning("VERBOSE", 0)) fprintf(stderr, "flight %u  pace %.3f credit %d: %.1f us\n", best.bytes_in_flight / chunk_bytes,  1 / best.nanoseconds_per_byte / card_->bytes_per_nanosecond, best.credit, best_time); // TEMPORARY
  }

  /// A stage lasts from when the last block leaves the one before it until the last block leaves it.
  void time_stages(const step_row& row, const int* pages, std::span<stage_report> reports) {
    const std::size_t stages = arguments_.stages;
    std::vector<word> marks(marks_a_stage * stages * card_->multiprocessors);
    const device_bytes timeline = allocate_on_device(marks.size() * sizeof(word));
    check(cudaMemsetAsync(timeline.get(), 0, marks.size() * sizeof(word), stream_), "clearing the timeline");
    run(row, pages, reinterpret_cast<word*>(timeline.get()));
    check(cudaMemcpy(marks.data(), timeline.get(), marks.size() * sizeof(word), cudaMemcpyDeviceToHost), "reading the timeline");

    const auto latest = [&](std::size_t event, double least) {
      for (std::size_t at = event; at < marks.size(); at += marks_a_stage * stages)
        if (marks[at] != 0) least = greater(least, 1e-3 * static_cast<int>(marks[at] - marks[1]));
      return least;
    };
    double previous = latest(0, -1e9);
    if (static int calls = 0; tuning("TIMELINE", 0) && ++calls % 20 == 10) { // TEMPORARY
      for (std::size_t index = 26; index < 31; ++index) {
        const double start = latest(marks_a_stage * (index - 1) + 1, -1e9);
        for (int block : {0, card_->multiprocessors - 1}) {
          fprintf(stderr, "  %-22s b%-3d prev %5.2f", stages_.stages()[index].name, block, 1e-3 * (int)(marks[(block * stages + index - 1) * marks_a_stage + 1] - marks[1]) - start);
          for (int e : {2, 3, 0, 4, 5, 6, 1}) { word m = marks[(block * stages + index) * marks_a_stage + e]; if (m) fprintf(stderr, " e%d %5.2f", e, 1e-3 * (int)(m - marks[1]) - start); }
          fprintf(stderr, " us\n");
        }
      }
    }
    for (std::size_t index = 0; index < stages; ++index) {
      stage_report& report = reports[stages_.stages()[index].op];
      report.waiting_microseconds += latest(marks_a_stage * index, previous) - previous;
      const double end = latest(marks_a_stage * index + 1, previous);
      report.microseconds += end - std::exchange(previous, end);
    }
  }

  persistent_arguments& arguments() { return arguments_; }

 private:
  std::size_t records_offset() const { return stages_.work_space_bytes(); }

  const card* card_;
  persistent_kernel kernel_;
  stage_list stages_;
  std::string obstacle_;
  persistent_arguments arguments_{};
  cudaStream_t stream_ = nullptr;
  byte* work_space_ = nullptr;
  bool needs_reset_ = true;
};

}  // namespace tgraph::gpu::detail
