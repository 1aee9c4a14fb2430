#pragma once

#include <tgraph/cuda/body.cuh>
#include <tgraph/cuda/hopper.cuh>

// What the persistent kernel's parts agree on.
//
// Tags. Blocks never meet at a barrier. Each activation has a buffer of its own, which one stage writes whole in every
// step. A float's two lowest bits are 1 or 2, turn about from step to step, and readers poll the data until they match.
//
// The ring. One warp of each block, the producer, copies tiles into shared memory without regard to stages, so memory
// stays busy while the other warps, the consumers, wait for their inputs. A chunk has a slot with two barriers: `full`
// once it has landed, and `empty` once its readers are done.
namespace tgraph::gpu::detail {

inline constexpr word tag_bits = 3;
inline constexpr int ring_slots = 32;
inline constexpr int persistent_threads = block_threads + 32;

/// Deep queues delay the consumers' polls, so the producer asks for no more than memory delivers.
struct throttle {
  word bytes_in_flight;        ///< For each block.
  int piece_bytes;             ///< The most in one copy. Smaller ones smooth the traffic.
  float nanoseconds_per_byte;  ///< Of the whole card, or 0 for no pacing.
  int credit;                  ///< Nanoseconds of lateness that may be made up.
};

/// Why a wait gave up. Late inputs leave the ring in order, so its waits go on until they fail too.
enum alarm_level : word { no_alarm, input_is_late, ring_is_stuck };

struct persistent_arguments {
  const byte* records;
  int record_stride;
  int stages;
  step_row row;
  const int* pages;
  word tag;
  word ring_begin;  ///< Bytes into shared memory.
  word ring_end;
  detail::throttle throttle;
  word patience;  ///< Polls of an input before giving up.
  word* alarm;
  word* host_alarm;
  word* timeline;  ///< Null, or [block][stage][2]: when it had its inputs, and when it was done.
};

/// Bounds a wait. Counting polls, and not time, means that a kernel that is swapped out does not fail.
template <alarm_level Level> struct watchdog {
  word polls = 0;

  TGRAPH_DEVICE bool gives_up(const persistent_arguments& arguments) {
    if (++polls % 1024 != 0) return false;
    if (polls < (Level == input_is_late ? arguments.patience : 1U << 28)) return *static_cast<volatile word*>(arguments.alarm) >= Level;
    *static_cast<volatile word*>(arguments.alarm) = Level;
    *static_cast<volatile word*>(arguments.host_alarm) = Level;
    return true;
  }
};

/// The start of shared memory. The stages' own part follows, and then the ring.
struct alignas(128) ring_control {
  std::uint64_t full[ring_slots];
  std::uint64_t empty[ring_slots];
  word offsets[ring_slots];
};

/// What a block's producer and consumers share.
struct persistent_block {
  static constexpr int token = 0;

  const persistent_arguments& arguments;
  int block = blockIdx.x;
  int blocks = gridDim.x;
  int lane = threadIdx.x % 32;

  TGRAPH_DEVICE const step_row& row() const { return arguments.row; }
  TGRAPH_DEVICE const int* pages() const { return arguments.pages; }

  static TGRAPH_DEVICE ring_control& control() { return at<ring_control>(shared_memory(), 0); }
  static TGRAPH_DEVICE memory_barrier full(word chunk) { return {shared_address(&control().full[chunk % ring_slots])}; }
  static TGRAPH_DEVICE memory_barrier empty(word chunk) { return {shared_address(&control().empty[chunk % ring_slots])}; }

  TGRAPH_DEVICE void wait(memory_barrier barrier, word chunk) const {
    const word parity = chunk / ring_slots % 2;
    if (barrier.has_passed(parity)) return;
    watchdog<ring_is_stuck> dog;
    TGRAPH_ROLLED
    while (!barrier.has_passed(parity) && !dog.gives_up(arguments)) {}
  }
};

}  // namespace tgraph::gpu::detail
