#pragma once

#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/cuda/executor/watchdog.cuh>

// Weights and cached keys reach a body through a ring in shared memory. One warp of the block, the producer, fills it
// as early as it can, so memory stays busy while the other warps, the consumers, wait for their inputs. A chunk has a
// slot with two barriers: `full` once it has landed, and `empty` once its readers are done.
namespace tgraph::gpu::detail {

inline constexpr int ring_slots = 32;
inline constexpr int threads_with_producer = block_threads + 32;

/// Deep queues delay the consumers' reads, so the producer asks for no more than memory delivers.
struct throttle {
  word bytes_in_flight = 4 * chunk_bytes;  ///< For each block.
  float nanoseconds_per_byte = 0;          ///< Of the whole GPU, or 0 for no pacing.
  int credit = 128;                        ///< Nanoseconds of lateness that may be made up.
};

struct ring_settings {
  word begin;  ///< Bytes into shared memory.
  word end;
  detail::throttle throttle;
};

/// The start of shared memory. The stage's own part follows, and then the ring.
struct alignas(128) ring_control {
  std::uint64_t full[ring_slots];
  std::uint64_t empty[ring_slots];
  word offsets[ring_slots];
  step_row rows[most_decode_tokens];  ///< The step's, or the one that this block needs.
};

/// Where the ring can start, beside a stage that needs `shared_bytes`.
constexpr int ring_offset(int shared_bytes) { return sizeof(ring_control) + round_up(shared_bytes, 128); }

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
