#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>
#include <tgraph/plan/report.hpp>
#include <tgraph/sampling/sample_plan.hpp>

#include <cstddef>
#include <cstdint>

// The memory for sampling on the GPU.
namespace tgraph::gpu::detail {

inline constexpr int sample_threads = 1024;
/// The most for each sample. Its tokens are dealt out as if it had so many, so that a thread can mind each of their
/// warps.
inline constexpr int sample_blocks = 32;
inline constexpr int most_listed = 256;
inline constexpr int samples_at_once = 128;

/// A token's logit and then its id, arranged so that the likelier of two tokens has the greater key. 0 is no token.
using rank_key = unsigned long long;
using mass = unsigned long long;

/// What a sample's blocks and kernels tell each other.
struct sample_state {
  static constexpr int band_width = token_weights::octave / 128;
  static constexpr int bands_each = 5;
  static_assert(bands_each * sample_threads * band_width > token_weights::weightless);

  float highest_of_warps[sample_threads];
  rank_key keys[sample_threads];  ///< Those of one band.
  mass bands[sample_threads][bands_each];
  mass kept;
  float highest;
  int key_count;
  int arrivals;
  bool is_done;
};

/// In host memory.
struct pinned_sample {
  std::uint64_t ticket_and_value;   ///< The value is a token, or a shortlist's length, or -1 if the host must sample.
  std::uint64_t ticket_and_scores;  ///< How many log-probabilities are in the place of a shortlist, or -1.
  candidate shortlist[most_listed];
};

/// The device has the states, the tokens for a step that is queued behind them, and changed copies of logits. The host
/// has the results of two steps, and then edits and masks.
struct sampler_memory {
  int vocabulary;
  int at_once;
  std::size_t picked_offset;
  std::size_t changed_offset;
  std::size_t device_bytes;
  std::size_t changes_offset;
  std::size_t change_words;  ///< A step's samples that need more are left to the host.
  std::size_t host_bytes;

  explicit sampler_memory(const model_info& info)
      : vocabulary(info.vocabulary),
        at_once(lesser(samples_at_once, greater(8, info.sequences * info.snapshots))),
        picked_offset(at_once * sizeof(sample_state)),
        changed_offset(picked_offset + round_up(info.logit_rows * sizeof(token), 256)),
        device_bytes(changed_offset + sizeof(float) * at_once * vocabulary),
        changes_offset(2 * sizeof(pinned_sample) * info.logit_rows),
        change_words(std::size_t{1} * info.logit_rows * (vocabulary / 32 + 2048 * sizeof(logit_edit) / sizeof(word))),
        host_bytes(changes_offset + change_words * sizeof(word)) {}
};

}  // namespace tgraph::gpu::detail
