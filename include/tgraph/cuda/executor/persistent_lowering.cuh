#pragma once

#include <tgraph/cuda/executor/calibration.cuh>
#include <tgraph/cuda/executor/memory.cuh>
#include <tgraph/cuda/executor/stage_list.cuh>
#include <tgraph/cuda/matmul/small_batch.cuh>

#include <string>
#include <utility>

namespace tgraph::gpu::detail {

/// One cooperative kernel for a whole short step.
class persistent_lowering {
 public:
  persistent_lowering(const bound_model& model, const erased_program& program, const card& card)
      : card_(&card),
        most_tokens_(tokens_to_plan_for(model)),
        stages_(model, program, card, most_tokens_, memory_plan::never_reuse) {
    arguments_.record_stride = static_cast<int>(stages_.stride());
    arguments_.stages = static_cast<int>(stages_.stages().size());
    arguments_.tag_bits = 3;
    for (std::size_t index = 0; index < stages_.stages().size(); ++index)
      codebooks_.add(stages_.header(index).codebooks);
    const int ring_end = card.shared_bytes - codebook_layout::single_bytes(codebooks_);
    for (std::size_t index = stages_.stages().size(); index-- > 0;) {
      const char* name = stages_.stages()[index].name;
      const int needed = stages_.header(index).shared_bytes;
      if (ring_start(needed) + 4 * chunk_bytes > ring_end)
        obstacle_ = concatenate("the stage \"", name, "\" needs too much shared memory");
      if (stages_.header(index).needs_kernel_boundary)
        obstacle_ = concatenate("the stage \"", name, "\" needs a kernel of its own");
      for (int tokens = 1; tokens <= most_tokens_; ++tokens)
        shared_bytes_[tokens] = greater(shared_bytes_[tokens], stages_.header(index).shared_bytes_for(tokens));
    }
    if (card.compiled_for != 90) obstacle_ = "this program was not built for sm_90";
    if (card.capability != 90) obstacle_ = concatenate("it needs a Hopper GPU, and this is a ", card.name);
    if (!stages_.takes_several_tokens()) most_tokens_ = 1;
    while (most_tokens_ > 1 && ring_start(shared_bytes(most_tokens_)) + 2 * chunk_bytes > ring_end) --most_tokens_;
  }

  /// Why it cannot run, or nothing.
  const std::string& obstacle() const { return obstacle_; }
  int most_tokens() const { return most_tokens_; }
  const byte* first_weights() const { return stages_.first_weights(); }

  /// Tagged buffers, and then the records for each place that logits can go.
  std::size_t work_space_bytes() const { return stages_.work_space_bytes() + 2 * stages_.records_bytes(); }

  void place(addresses where, float* device_logits, const step_view& step, cudaStream_t stream) {
    const std::uintptr_t records = where.work_space + stages_.work_space_bytes();
    stages_.place(where, records, stream);
    where.logits = address_of(device_logits);
    stages_.place(where, records + stages_.records_bytes(), stream);
    records_ = pointer_to<byte>(records);
    stream_ = stream;
    work_space_ = pointer_to<byte>(where.work_space);
    arguments_.step = step;
    arguments_.step.rows = nullptr;
    check(cudaFuncSetAttribute(stages_.kernel(), cudaFuncAttributeMaxDynamicSharedMemorySize, card_->shared_bytes),
          "reserving shared memory");
  }

  /// Returns when the logits are in host memory.
  void run(std::span<const step_row> rows, word* timeline = nullptr) {
    start(rows, false, timeline);
    finish();
  }

  void start(std::span<const step_row> rows, bool keeps_logits, word* timeline = nullptr) {
    const int tokens = static_cast<int>(rows.size());
    // A token that the last step did not have, or did not finish, may find this step's tag on old values.
    if (tokens > std::exchange(tagged_tokens_, 0))
      check(cudaMemsetAsync(work_space_, 0, stages_.work_space_bytes(), stream_), "clearing the work space");
    std::memcpy(arguments_.rows, rows.data(), rows.size_bytes());
    arguments_.records = records_ + (keeps_logits ? stages_.records_bytes() : 0);
    arguments_.tokens = tokens;
    arguments_.blocks_each = card_->multiprocessors / tokens;
    arguments_.records_offset = ring_offset(shared_bytes(tokens));
    arguments_.ring.begin = ring_start(shared_bytes(tokens));
    constexpr int least_ring_bytes = 6 * chunk_bytes;  // Beyond it, copies of the codebooks gain more.
    const int spare_bytes = card_->shared_bytes - static_cast<int>(arguments_.ring.begin) - least_ring_bytes;
    arguments_.codebooks = {codebooks_, card_->shared_bytes, spare_bytes};
    arguments_.ring.end = card_->shared_bytes - arguments_.codebooks.bytes;
    arguments_.ring.throttle = tokens == 1 ? for_one_token_ : for_several_;
    arguments_.is_timed = timeline != nullptr ? 1 : 0;
    arguments_.timeline = timeline;
    arguments_.tag = arguments_.tag == 1 ? 2 : 1;
    void* pointers[] = {&arguments_};
    check(cudaLaunchCooperativeKernel(stages_.kernel(), card_->multiprocessors, threads_with_producer, pointers,
                                      card_->shared_bytes, stream_),
          "launching the persistent kernel");
    tagged_tokens_ = tokens;
  }

  /// Waits for all that was started.
  void finish() {
    const int tagged = std::exchange(tagged_tokens_, 0);
    finish_step(stream_, arguments_.step);
    tagged_tokens_ = tagged;
  }

  /// Finds the throttles for one token, and for as many as the model's steps are likely to have. It uses the first cell
  /// of the cache, which must be free.
  void calibrate(const bound_model& model) {
    step_row rows[most_decode_tokens] = {};
    for (int i = 0; i < most_decode_tokens; ++i) rows[i].token = i % model.token_limit;  // They choose other experts.
    const auto best_for = [&](std::size_t tokens, throttle& used) {
      return best_throttle(*card_, [&](const throttle& tried) {
        used = tried;
        run({rows, tokens});
      });
    };
    for_several_ = for_one_token_ = best_for(1, for_one_token_);
    const int several = lesser(most_tokens_, model.info.sequences * model.info.snapshots);
    if (several > 1) for_several_ = best_for(several, for_several_);
  }

  /// A stage lasts from when the last block leaves the one before it until the last block leaves it.
  void time_stages(std::span<const step_row> rows, std::span<stage_report> reports,
                   const std::shared_ptr<allocator>& source) {
    const std::size_t stages = arguments_.stages;
    std::vector<word> marks(marks_a_stage * stages * card_->multiprocessors);
    const owned_bytes timeline = allocate_on_device(marks.size() * sizeof(word), source);
    check(cudaMemsetAsync(timeline.get(), 0, marks.size() * sizeof(word), stream_), "clearing the timeline");
    run(rows, reinterpret_cast<word*>(timeline.get()));
    check(cudaMemcpyAsync(marks.data(), timeline.get(), marks.size() * sizeof(word), cudaMemcpyDeviceToHost, stream_),
          "reading the timeline");
    check(cudaStreamSynchronize(stream_), "reading the timeline");

    const auto latest = [&](std::size_t event, double least) {
      for (std::size_t at = event; at < marks.size(); at += marks_a_stage * stages)
        if (marks[at] != 0) least = greater(least, 1e-3 * static_cast<int>(marks[at] - marks[1]));
      return least;
    };
    double previous = latest(0, -1e9);
    for (std::size_t index = 0; index < stages; ++index) {
      stage_report& report = reports[stages_.stages()[index].op];
      report.waiting_microseconds += latest(marks_a_stage * index, previous) - previous;
      const double end = latest(marks_a_stage * index + 1, previous);
      report.microseconds += end - std::exchange(previous, end);
    }
  }

 private:
  /// Each token needs room for all its activations, so a single sequence gets only enough to check a few drafts.
  static int tokens_to_plan_for(const bound_model& model) {
    return lesser(model.info.batch, model.info.sequences > 8 ? most_decode_tokens : 8);
  }

  int shared_bytes(int tokens) const {
    return tokens == 1 ? shared_bytes_[1] : greater(shared_bytes_[tokens], small_batch_layout{tokens}.bytes());
  }
  int ring_start(int shared_bytes) const {
    return ring_offset(shared_bytes) + record_queue::bytes(arguments_.record_stride, arguments_.stages);
  }

  const card* card_;
  int most_tokens_;
  stage_list stages_;
  int shared_bytes_[most_decode_tokens + 1] = {};  ///< The most that a stage needs, by the step's tokens.
  codebook_set codebooks_;
  std::string obstacle_;
  throttle for_one_token_;
  throttle for_several_;
  step_arguments arguments_{};
  cudaStream_t stream_ = nullptr;
  byte* work_space_ = nullptr;
  const byte* records_ = nullptr;
  int tagged_tokens_ = 0;
};

}  // namespace tgraph::gpu::detail
