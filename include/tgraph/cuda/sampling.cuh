#pragma once

#include <tgraph/cuda/launcher.cuh>
#include <tgraph/runtime/draw.hpp>

#include <atomic>
#include <cstdint>
#include <span>

// Drawing tokens from logits that stay on the card. The kernels are in draw_kernels.cuh.
namespace tgraph::gpu::detail {

inline constexpr int draw_threads = 1024;
inline constexpr int draw_blocks = 32;  ///< For each draw, so that a thread can mind each of their warps.
inline constexpr int most_listed = 256;
inline constexpr int draws_at_once = 8;

/// A token's logit and then its id, arranged so that the likelier of two tokens has the greater key. 0 is no token.
using rank_key = unsigned long long;
using mass = unsigned long long;

/// What a draw's blocks and kernels tell each other.
struct draw_state {
  static constexpr int band_width = token_weights::octave / 128;
  static constexpr int bands_each = 5;
  static_assert(bands_each * draw_threads * band_width > token_weights::weightless);

  float highest_of_warps[draw_threads];
  rank_key keys[draw_threads];  ///< Those of one band.
  mass bands[draw_threads][bands_each];
  mass kept;
  float highest;
  int key_count;
  int arrivals;
  bool is_done;
};

/// In host memory.
struct draw_result {
  std::uint64_t ticket_and_value;  ///< The value is a token, or a shortlist's length, or -1 if the host must draw.
  candidate shortlist[most_listed];
};

struct draw_job {
  draw rule;
  const float* logits;
  draw_result* result;
};

struct draw_batch {
  draw_job jobs[draws_at_once];
  int count;
  word ticket;
  draw_state* states;
  token* picked;           ///< Gets the first job's token, for a step that is queued behind it.
  first_reads next_reads;  ///< Of that step.
};

template <int = 0> void launch_draws(const draw_batch& batch, const launcher& launch);

/// Starts draws behind a step, and waits for their results.
class device_draws {
 public:
  static constexpr std::size_t device_bytes = draws_at_once * sizeof(draw_state) + sizeof(token);
  static constexpr std::size_t host_bytes = most_outputs * sizeof(draw_result);

  device_draws() = default;

  /// Both parts of memory start as zeros.
  device_draws(std::uintptr_t on_device, std::uintptr_t on_host)
      : states_(pointer_to<draw_state>(on_device)), results_(pointer_to<draw_result>(on_host)) {}

  static bool can_make(const draw& rule) {
    return !rule.on_host && rule.top_k <= most_listed && (rule.top_k > 0 || !rule.lists);
  }

  /// Whether it ends in a token, whatever the logits, so long as they are numbers and one is not masked.
  static bool always_picks(const draw& rule) { return can_make(rule) && rule.top_k > 0 && !rule.lists; }

  token* picked() const { return reinterpret_cast<token*>(states_ + draws_at_once); }

  /// Draw i has its logits at `logits_of(i)`, and its result in place `first + i`.
  void start(std::span<const draw> draws, int first, std::invocable<int> auto logits_of, const launcher& launch) {
    draw_batch batch{{}, 0, ++ticket_, states_, picked(), launch.next_reads};
    for (int i = 0; i < std::ssize(draws); ++i) {
      tickets_[first + i] = ticket_;
      if (can_make(draws[i])) batch.jobs[batch.count++] = {draws[i], logits_of(i), results_ + first + i};
      if (batch.count == draws_at_once || (batch.count > 0 && i + 1 == std::ssize(draws))) {
        launch_draws(batch, launch);
        batch.count = 0;
      }
    }
  }

  /// An empty outcome means that the host must draw. Watching the result is quicker than waiting for the stream, and
  /// leaves the steps behind it running.
  outcome await(const draw& rule, int place, cudaStream_t stream) const {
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
  draw_state* states_ = nullptr;
  draw_result* results_ = nullptr;
  word ticket_ = 0;
  word tickets_[most_outputs] = {};  ///< Tells each place's result from those of earlier steps.
};

}  // namespace tgraph::gpu::detail
