#pragma once

#include <tgraph/cuda/executor/record.hpp>

// Weights and cached keys reach a body through a ring in shared memory. One warp of the block, the producer, fills it
// as early as it can, so memory stays busy while the other warps, the consumers, wait for their inputs. A chunk has a
// slot with two mbarriers: `full` once it has landed, and `empty` once its readers are done.
namespace tgraph::gpu::detail {

inline constexpr int ring_slots = 32;
inline constexpr int threads_with_producer = block_threads + 32;

/// A consumer skips at most 15 chunks. With fewer than 16 in flight, the previous chunk of the slot that it waits on
/// has therefore landed, and the parity is unambiguous.
inline constexpr word most_chunks_in_flight = ring_slots - block_warps - 1;

/// Deep queues delay the consumers' reads, so the producer asks for no more than memory delivers.
struct throttle {
  word bytes_in_flight = 4 * chunk_bytes;  ///< For each block.
  float nanoseconds_per_byte = 0;          ///< Of the whole GPU, or 0 for no pacing.
  int credit = 128;                        ///< Nanoseconds of lateness that may be made up.
};

/// When a block's producer started and ended, in nanoseconds. Throttles are judged by it.
struct block_times {
  word start;
  word end;
};

struct ring_settings {
  word begin;  ///< Bytes into shared memory.
  word end;
  detail::throttle throttle{};
};

/// What the producer remembers of the chunk that a slot last had.
struct ring_slot {
  word chunk;
  word position;
  word issued;
  word is_held;    ///< Its readers are not known to be done.
  word is_flying;  ///< It is not known to have landed.
};

/// The producer's place in the ring. For each chunk it calls `reserve`, waits for the slots that must be free or must
/// have landed, and calls `pass`.
struct ring_cursor {
  word offset;  ///< Where the next chunk goes.
  word chunk = 0;
  word position = 0;  ///< Bytes of ring used, without wrapping.
  word issued = 0;    ///< Bytes copied.

  static TGRAPH_DEVICE word room_for(word bytes) { return (bytes + 127) & ~127U; }

  TGRAPH_DEVICE void reserve(const ring_settings& ring, word bytes) {
    if (offset + room_for(bytes) > ring.end) {
      position += ring.end - offset;
      offset = ring.begin;
    }
    position += room_for(bytes);
    issued += bytes;
  }

  TGRAPH_DEVICE bool must_be_free(const ring_settings& ring, const ring_slot& slot, bool is_reused) const {
    return (slot.is_held & (is_reused | (position - slot.position > ring.end - ring.begin))) != 0;
  }

  TGRAPH_DEVICE bool must_have_landed(const ring_settings& ring, const ring_slot& slot) const {
    return (slot.is_flying & ((chunk - slot.chunk >= most_chunks_in_flight) |
                              (issued - slot.issued > ring.throttle.bytes_in_flight))) != 0;
  }

  TGRAPH_DEVICE ring_slot slot_for(word bytes) const {
    return {chunk, position - room_for(bytes), issued - bytes, true, true};
  }

  TGRAPH_DEVICE void pass(word bytes) {
    ++chunk;
    offset += room_for(bytes);
  }
};

}  // namespace tgraph::gpu::detail
