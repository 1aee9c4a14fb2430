#pragma once

#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/ops/running_softmax.hpp>

namespace tgraph::gpu::detail {

inline constexpr float log2_of_e = 1.44269504F;

struct binary_exponential {
  static TGRAPH_HOST_DEVICE float of(float x) { return power_of_two(x); }
};
using softmax = running_softmax<binary_exponential>;

/// Positions, both ends included.
struct position_range {
  int first;
  int last;

  TGRAPH_DEVICE bool has(int position) const { return position >= first && position <= last; }
};

/// Scores are kept in units of log 2. `cap` is too, or is 0.
TGRAPH_DEVICE float capped(float score, float cap) {
  return cap == 0 ? score : cap - 2 * cap * reciprocal(1 + power_of_two(2 * log2_of_e * score * reciprocal(cap)));
}

}  // namespace tgraph::gpu::detail
