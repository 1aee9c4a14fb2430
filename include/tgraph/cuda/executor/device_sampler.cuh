#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/executor/sample_state.hpp>

#include <atomic>
#include <cstdint>
#include <span>

// Sampling tokens from logits that stay on the GPU. The kernels are in cuda/sampling/.
namespace tgraph::gpu::detail {

struct sample_job {
  sample_rule rule;
  const float* logits;
  pinned_sample* result;
};

struct sample_batch {
  sample_job jobs[samples_at_once];
  int count;
  word ticket;
  sample_state* states;
  token* picked;           ///< Gets the first job's token, for a step that is queued behind it.
  first_reads next_reads;  ///< Of that step.
};

using sampling_kernels = void (*)(const sample_batch& batch, const launcher& launch);

/// Starts samples behind a step, and waits for their results.
class device_sampler {
 public:
  device_sampler() = default;

  /// Both parts of memory start as zeros.
  device_sampler(sampling_kernels kernels, std::uintptr_t on_device, std::uintptr_t on_host)
      : kernels_(kernels), states_(pointer_to<sample_state>(on_device)), results_(pointer_to<pinned_sample>(on_host)) {}

  static bool can_make(const sample_rule& rule) {
    return !rule.on_host && rule.top_k <= most_listed && (rule.top_k > 0 || !rule.lists);
  }

  /// Whether it ends in a token, whatever the logits, so long as they are numbers and one is not masked.
  static bool always_picks(const sample_rule& rule) { return can_make(rule) && rule.top_k > 0 && !rule.lists; }

  token* picked() const { return reinterpret_cast<token*>(states_ + samples_at_once); }

  /// Sample i has its logits at `logits_of(i)`, and its result in place `first + i`.
  void start(std::span<const sample_rule> samples, int first, std::invocable<int> auto logits_of,
             const launcher& launch) {
    sample_batch batch{{}, 0, ++ticket_, states_, picked(), launch.next_reads};
    for (int i = 0; i < std::ssize(samples); ++i) {
      tickets_[first + i] = ticket_;
      if (can_make(samples[i])) batch.jobs[batch.count++] = {samples[i], logits_of(i), results_ + first + i};
      if (batch.count == samples_at_once || (batch.count > 0 && i + 1 == std::ssize(samples))) {
        kernels_(batch, launch);
        batch.count = 0;
      }
    }
  }

  /// An empty outcome means that the host must sample. Watching the result is quicker than waiting for the stream, and
  /// leaves the steps behind it running.
  outcome await(const sample_rule& rule, int place, cudaStream_t stream) const {
    if (!can_make(rule)) return {};
    const std::atomic_ref result(results_[place].ticket_and_value);
    const auto has_come = [&] { return result.load(std::memory_order_acquire) >> 32 == tickets_[place]; };
    for (word polls = 1; !has_come(); ++polls) {
      if (polls % (1 << 20) != 0) continue;
      const cudaError_t status = cudaStreamQuery(stream);
      if (status == cudaErrorNotReady) continue;
      check(status, "sampling");
      require(has_come(), error_kind::device_failure, "the sampling kernels ended without a result");
    }
    const int value = static_cast<int>(result.load());
    if (value < 0) return {};
    if (!rule.lists) return {value};
    return {.shortlist = std::span(results_[place].shortlist).first(value)};
  }

 private:
  sampling_kernels kernels_ = nullptr;
  sample_state* states_ = nullptr;
  pinned_sample* results_ = nullptr;
  word ticket_ = 0;
  word tickets_[most_samples] = {};  ///< Tells each place's result from those of earlier steps.
};

}  // namespace tgraph::gpu::detail
