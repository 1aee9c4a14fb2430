#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>
#include <tgraph/plan/step_row.hpp>
#include <tgraph/sampling/sample_rule.hpp>

#include <cstddef>
#include <cstdint>

// The memory for sampling on the GPU.
namespace tgraph::gpu::detail {

inline constexpr int sample_threads = 1024;
inline constexpr int sample_blocks = 32;  ///< For each sample, so that a thread can mind each of their warps.
inline constexpr int most_listed = 256;
inline constexpr int samples_at_once = 8;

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
  std::uint64_t ticket_and_value;  ///< The value is a token, or a shortlist's length, or -1 if the host must sample.
  candidate shortlist[most_listed];
};

/// The states, and then the token for a step that is queued behind them.
inline constexpr std::size_t sampler_device_bytes = samples_at_once * sizeof(sample_state) + sizeof(token);
inline constexpr std::size_t sampler_host_bytes = most_samples * sizeof(pinned_sample);

}  // namespace tgraph::gpu::detail
