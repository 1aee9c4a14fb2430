#pragma once

#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/cuda/executor/step_kernel/layout.hpp>
#include <tgraph/cuda/executor/watchdog.cuh>

namespace tgraph::gpu::detail {

TGRAPH_DEVICE ring_control& control() { return at<ring_control>(shared_memory(), 0); }
TGRAPH_DEVICE byte* stage_memory() { return shared_memory() + sizeof(ring_control); }
TGRAPH_DEVICE mbarrier full(word chunk) { return {shared_address(&control().full[chunk % ring_slots])}; }
TGRAPH_DEVICE mbarrier empty(word chunk) { return {shared_address(&control().empty[chunk % ring_slots])}; }

/// A consumer warp's place in the ring.
struct ring_reader {
  const detail::alarm* alarm;
  word next_chunk = 0;

  /// Chunks are counted from the last `advance`.
  TGRAPH_DEVICE const byte* acquire(int chunk) const {
    wait_for(full(next_chunk + chunk), (next_chunk + chunk) / ring_slots, *alarm);
    return shared_memory() + control().offsets[(next_chunk + chunk) % ring_slots];
  }
  TGRAPH_DEVICE void release(int chunk) const {
    __syncwarp();
    if (is_elected()) empty(next_chunk + chunk).arrive();
  }
  TGRAPH_DEVICE void advance(int chunks) { next_chunk += chunks; }
};

}  // namespace tgraph::gpu::detail
