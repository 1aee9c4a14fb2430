#pragma once

#include <tgraph/cuda/body.cuh>
#include <tgraph/cuda/watchdog.cuh>

// Weights and cached keys reach a body through a ring in shared memory. One warp of the block, the producer, fills it
// as early as it can, so memory stays busy while the other warps, the consumers, wait for their inputs. A chunk has a
// slot with two barriers: `full` once it has landed, and `empty` once its readers are done.
namespace tgraph::gpu::detail {

inline constexpr int ring_slots = 32;
inline constexpr int threads_with_producer = block_threads + 32;

/// Deep queues delay the consumers' reads, so the producer asks for no more than memory delivers.
struct throttle {
  word bytes_in_flight = 4 * chunk_bytes;  ///< For each block.
  float nanoseconds_per_byte = 0;          ///< Of the whole card, or 0 for no pacing.
  int credit = 128;                        ///< Nanoseconds of lateness that may be made up.
};

struct ring_settings {
  word begin;  ///< Bytes into shared memory.
  word end;
  detail::throttle throttle;
  detail::alarm alarm;
};

/// The start of shared memory. The stage's own part follows, and then the ring.
struct alignas(128) ring_control {
  std::uint64_t full[ring_slots];
  std::uint64_t empty[ring_slots];
  word offsets[ring_slots];
};

/// Where the ring can start, beside a stage that needs `shared_bytes`.
constexpr int ring_offset(int shared_bytes) { return sizeof(ring_control) + round_up(shared_bytes, 128); }

/// What a block's producer and consumers share.
struct ring_user {
  const ring_settings& ring;
  int block = blockIdx.x;
  int blocks = gridDim.x;
  int lane = threadIdx.x % 32;

  static TGRAPH_DEVICE ring_control& control() { return at<ring_control>(shared_memory(), 0); }
  static TGRAPH_DEVICE memory_barrier full(word chunk) { return {shared_address(&control().full[chunk % ring_slots])}; }
  static TGRAPH_DEVICE memory_barrier empty(word chunk) { return {shared_address(&control().empty[chunk % ring_slots])}; }

  TGRAPH_DEVICE void wait(memory_barrier barrier, word chunk) const { wait_for(barrier, chunk / ring_slots, ring.alarm); }

  /// Every thread of the block calls it first.
  static TGRAPH_DEVICE void open() {
    if (threadIdx.x < ring_slots) {
      full(threadIdx.x).initialise(1);
      empty(threadIdx.x).initialise(block_warps);
    }
    __syncthreads();
  }
};

/// The part of a body's context that is the same in both lowerings.
struct ring_reader : ring_user {
  int warp = warp_index();
  byte* shared = shared_memory() + sizeof(ring_control);
  word next_chunk = 0;

  TGRAPH_DEVICE void sync() const { asm volatile("bar.sync 1, %0;" ::"n"(block_threads) : "memory"); }

  /// Chunks are counted from the last `advance`.
  TGRAPH_DEVICE const byte* acquire(int chunk) const {
    wait(full(next_chunk + chunk), next_chunk + chunk);
    return shared_memory() + control().offsets[(next_chunk + chunk) % ring_slots];
  }
  TGRAPH_DEVICE void release(int chunk) const {
    __syncwarp();
    if (lane == 0) empty(next_chunk + chunk).arrive();
  }
  TGRAPH_DEVICE void advance(int chunks) { next_chunk += chunks; }
};

}  // namespace tgraph::gpu::detail
