#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/executor/sample_state.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

// Sampling tokens from logits that stay on the GPU. The kernels are in cuda/sampling/.
namespace tgraph::gpu::detail {

struct sample_job {
  sample_rule rule;
  const float* logits;
  pinned_sample* result;
  token* picked;  ///< For a step that is queued behind it.
};

struct sample_batch {
  sample_job jobs[samples_at_once];
  int count;
  word ticket;
  sample_state* states;
  first_reads next_reads;  ///< Of that step.
};

/// What a job may need before its sample and after it.
struct sample_extras {
  const float* logits;  ///< As the model gave them.
  float* changed;       ///< The job's, if it has edits or a mask.
  const logit_edit* edits;
  const word* mask;
  int edit_count;
  int vocabulary;
  int top_logprobs;  ///< -1 if it is not scored.
  token scored;
  const token* picked;
  pinned_sample* result;
};

struct extras_batch {
  sample_extras jobs[samples_at_once];
};

using sampling_kernels = void (*)(const sample_batch& batch, const extras_batch& extras, const launcher& launch);

/// Starts samples behind a step, and waits for their results. Two steps can be under way.
class device_sampler {
 public:
  device_sampler() = default;

  /// Both parts of memory start as zeros.
  device_sampler(sampling_kernels kernels, const model_info& info, std::uintptr_t on_device, std::uintptr_t on_host)
      : kernels_(kernels), memory_(info), on_device_(on_device), on_host_(on_host) {
    for (started& each : steps_) each.samples.reserve(info.logit_rows);
  }

  static bool can_make(const sample_rule& rule) {
    return !rule.on_host && rule.top_k <= most_listed && (rule.top_k > 0 || !rule.lists);
  }

  /// Whether it ends in a token, whatever the logits, so long as they are numbers and one is not masked.
  static bool always_picks(const sample_rule& rule) { return can_make(rule) && rule.top_k > 0 && !rule.lists; }

  token* picked() const { return pointer_to<token>(on_device_ + memory_.picked_offset); }

  /// Sample i has its logits at `logits_of(i)`. Returns a ticket.
  int start(std::span<const sample_plan> plans, std::invocable<int> auto logits_of, const launcher& launch) {
    const int half = static_cast<int>(++ticket_ % 2);
    started& step = steps_[half];
    step.ticket = ticket_;
    step.samples.clear();
    sample_batch batch{{}, 0, ticket_, pointer_to<sample_state>(on_device_), launch.next_reads};
    extras_batch extras{};
    std::span room(pointer_to<word>(on_host_ + memory_.changes_offset), memory_.change_words);
    for (int i = 0; i < std::ssize(plans); ++i) {
      const sample_plan& plan = plans[i];
      const std::size_t words = plan.edits.size() * sizeof(logit_edit) / sizeof(word) + plan.mask.size();
      const bool is_made = can_make(plan.rule) && words <= room.size() && !(plan.rule.lists && plan.is_scored);
      step.samples.push_back({is_made, plan.rule.lists, plan.is_scored});
      if (is_made) {
        const sample_extras& more = extras.jobs[batch.count] =
            extras_for(plan, logits_of(i), batch.count, room, result(half, i), picked() + i);
        batch.jobs[batch.count++] = {plan.rule, more.changed != nullptr ? more.changed : more.logits, result(half, i),
                                     picked() + i};
      }
      if (batch.count == memory_.at_once || (batch.count > 0 && i + 1 == std::ssize(plans))) {
        kernels_(batch, extras, launch);
        batch.count = 0;
      }
    }
    return half;
  }

  /// An empty outcome means that the host must sample. Watching the result is quicker than waiting for the stream, and
  /// leaves the steps behind it running.
  outcome await(int half, int sample, cudaStream_t stream) const {
    const auto [is_made, lists, is_scored] = steps_[half].samples[sample];
    if (!is_made) return {};
    pinned_sample& own = *result(half, sample);
    const int value = await(own.ticket_and_value, steps_[half].ticket, stream);
    const int scores = is_scored ? await(own.ticket_and_scores, steps_[half].ticket, stream) : 0;
    if (value < 0 || scores < 0) return {};
    if (lists) return {.shortlist = std::span(own.shortlist).first(value)};
    return {.id = value, .logprobs = std::span(own.shortlist).first(scores)};
  }

 private:
  struct started_sample {
    bool is_made;
    bool lists;
    bool is_scored;
  };

  struct started {
    word ticket = 0;  ///< Tells its results from those of earlier steps.
    std::vector<started_sample> samples;
  };

  pinned_sample* result(int half, int sample) const { return pointer_to<pinned_sample>(on_host_) + 2 * sample + half; }

  /// Steps with edits or masks are never queued, so one room serves all.
  sample_extras extras_for(const sample_plan& plan, const float* logits, int place, std::span<word>& room,
                           pinned_sample* to, const token* pick) const {
    auto* const edits = reinterpret_cast<logit_edit*>(room.data());
    auto* const mask = reinterpret_cast<word*>(std::ranges::copy(plan.edits, edits).out);
    room = room.subspan(std::ranges::copy(plan.mask, mask).out - room.data());
    float* changed =
        pointer_to<float>(on_device_ + memory_.changed_offset) + std::size_t{1} * place * memory_.vocabulary;
    return {.logits = logits,
            .changed = plan.changes_logits() ? changed : nullptr,
            .edits = edits,
            .mask = plan.mask.empty() ? nullptr : mask,
            .edit_count = static_cast<int>(plan.edits.size()),
            .vocabulary = memory_.vocabulary,
            .top_logprobs = plan.is_scored ? plan.top_logprobs : -1,
            .scored = plan.scored,
            .picked = pick,
            .result = to};
  }

  static int await(std::uint64_t& ticket_and_value, word ticket, cudaStream_t stream) {
    const std::atomic_ref result(ticket_and_value);
    const auto has_come = [&] { return result.load(std::memory_order_acquire) >> 32 == ticket; };
    for (word polls = 1; !has_come(); ++polls) {
      if (polls % (1 << 20) != 0) continue;
      const cudaError_t status = cudaStreamQuery(stream);
      if (status == cudaErrorNotReady) continue;
      check(status, "sampling");
      require(has_come(), error_kind::device_failure, "the sampling kernels ended without a result");
    }
    return static_cast<int>(result.load());
  }

  sampling_kernels kernels_ = nullptr;
  sampler_memory memory_{model_info{}};
  std::uintptr_t on_device_ = 0;
  std::uintptr_t on_host_ = 0;
  word ticket_ = 0;
  started steps_[2];
};

}  // namespace tgraph::gpu::detail
