#pragma once

#include <tgraph/cuda/executor/lowerings/timeline.hpp>
#include <tgraph/cuda/executor/step_kernel/tags.cuh>

namespace tgraph::gpu::detail {

/// A body's context in the step kernel.
struct consumer : tagged_access, ring_reader {
  int warp = warp_index();
  byte* shared = stage_memory();
  int stage = 0;

  TGRAPH_DEVICE void sync() const { sync_at_barrier(1, block_threads); }

  /// A `sync` in two halves, for warps with urgent work that no longer needs the stage's shared memory. They call the
  /// first before that work and the second after it, and the other warps call the third.
  TGRAPH_DEVICE void leave_shared_memory() const { arrive_at_barrier(2, block_threads); }
  TGRAPH_DEVICE void sync_among(int warps) const { sync_at_barrier(3, 32 * warps); }
  TGRAPH_DEVICE void wait_until_free() const { sync_at_barrier(2, block_threads); }

  /// Called at the start of a branch inside a loop. Otherwise the compiler hoists every branch's address arithmetic
  /// out of the loop, and runs out of registers.
  TGRAPH_DEVICE void forget() { make_opaque(lane, warp); }

  /// True in the last of `count` blocks to get here. It uses the first word of shared memory.
  TGRAPH_DEVICE bool is_last_block(int counter, int count) const {
    if (warp == 0) at<bool>(shared, 0) = arrives_last(arguments.step.counters[counter], count);
    sync();
    return at<bool>(shared, 0);
  }

  TGRAPH_DEVICE void mark(int event = 0) const {
    TGRAPH_ROLLED  // ptxas would predicate an `if`, and steps that are not timed would pay for its instructions.
    for (int left = arguments.is_timed; left > 0; --left)
      if (threadIdx.x == 0)
        arguments.timeline[(blockIdx.x * arguments.stages + stage) * marks_a_stage + event] = nanoseconds();
  }
};

}  // namespace tgraph::gpu::detail
