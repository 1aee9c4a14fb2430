#pragma once

#include <tgraph/cuda/executor/step_kernel/tags.cuh>

namespace tgraph::gpu::detail {

/// Fills the ring. It is one warp, in step. Lane s minds slot s, so the waits for room and for landings need no loop.
class producer : public tagged_access {
 public:
  TGRAPH_DEVICE explicit producer(const step_arguments& given) : tagged_access{{given}}, offset_(given.ring.begin) {
    due_ = nanoseconds() + static_cast<int>(arguments.ring.throttle.nanoseconds_per_byte * chunk_bytes *
                                            (blockIdx.x * 37 % gridDim.x));  // Staggers the blocks.
  }

  /// `sharers` is how many blocks are dividing the GPU's bandwidth.
  TGRAPH_DEVICE void send(const chunk_source& chunk, float sharers) {
    send(chunk.second != nullptr ? 2 * chunk.bytes_each : chunk.bytes_each, chunk.readers, sharers,
         [&](const copy_group& copies, byte* to) {
           copies.copy<reuse::never>(to, chunk.first, chunk.bytes_each);
           if (chunk.second != nullptr)
             copies.copy<reuse::never>(to + chunk.bytes_each, chunk.second, chunk.bytes_each);
         });
  }

  /// A chunk that `fill` puts together from any number of places.
  TGRAPH_DEVICE void send(word bytes, int readers, float sharers, std::invocable<const copy_group&, byte*> auto fill) {
    const word room = (bytes + 127) & ~127U;
    reserve(bytes, room, readers);
    if (arguments.ring.throttle.nanoseconds_per_byte != 0)
      keep_pace(arguments.ring.throttle.nanoseconds_per_byte * sharers * bytes);
    fill(copy_group(full(chunk_), bytes), shared_memory() + offset_);
    ++chunk_;
    offset_ += room;
  }

  /// Keeps memory busy until the next kernel starts to read, and waits for the copies, which a thread must not outlive.
  TGRAPH_DEVICE void finish() const {
    arguments.next_reads.prefetch_share();
    if (slot_.is_flying) wait(full(lane), slot_.chunk);
  }

  /// The value that a stage last left with each lane, to spare a later one a trip to memory.
  struct {
    const float* row = nullptr;
    int value = 0;
  } remembered;

 private:
  // A consumer skips at most 15 chunks. With fewer than 16 in flight, the previous chunk of the slot that it waits on
  // has therefore landed, and the parity is unambiguous.
  static constexpr word most_chunks_in_flight = ring_slots - block_warps - 1;

  TGRAPH_DEVICE void wait(mbarrier barrier, word chunk) const {
    wait_for(barrier, chunk / ring_slots, arguments.step.alarm);
  }

  TGRAPH_DEVICE void reserve(word bytes, word room, int readers) {
    if (offset_ + room > arguments.ring.end) {
      position_ += arguments.ring.end - offset_;
      offset_ = arguments.ring.begin;
    }
    position_ += room;
    issued_ += bytes;

    const bool is_mine = lane == chunk_ % ring_slots;
    if (slot_.is_held & (is_mine | (position_ - slot_.position > arguments.ring.end - arguments.ring.begin))) {
      wait(empty(lane), slot_.chunk);
      slot_.is_held = slot_.is_flying = false;
    }
    if (is_mine) {
      control().offsets[lane] = offset_;
      empty(lane).arrive_for(block_warps - readers);
    }
    if (slot_.is_flying & ((chunk_ - slot_.chunk >= most_chunks_in_flight) |
                           (issued_ - slot_.issued > arguments.ring.throttle.bytes_in_flight))) {
      wait(full(lane), slot_.chunk);
      slot_.is_flying = false;
    }
    if (is_mine) slot_ = {chunk_, position_ - room, issued_ - bytes, true, true};
    __syncwarp();
  }

  TGRAPH_DEVICE void keep_pace(float duration) {
    int late = static_cast<int>(nanoseconds() - due_);
    TGRAPH_ROLLED
    for (int polls = 0; late < 0 && polls < 4096; ++polls) late = static_cast<int>(nanoseconds() - due_);
    due_ += static_cast<int>(duration) + (late < 0 ? late : greater(0, late - arguments.ring.throttle.credit));
  }

  word chunk_ = 0;
  word due_;
  word offset_;        ///< Where the next chunk goes.
  word position_ = 0;  ///< Bytes of ring used, without wrapping.
  word issued_ = 0;    ///< Bytes copied.
  struct {
    word chunk;
    word position;
    word issued;
    word is_held;
    word is_flying;
  } slot_{};
};

template <class Body>
concept streams = Body::streams;

}  // namespace tgraph::gpu::detail
