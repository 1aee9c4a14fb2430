#pragma once

#include <tgraph/cuda/persistent/protocol.cuh>

namespace tgraph::gpu::detail {

/// One warp, in step. Lane s minds slot s, so the waits for room and for landings need no loop over slots.
class producer : public persistent_block {
 public:
  static constexpr bool knows_step = true;

  TGRAPH_DEVICE explicit producer(const persistent_arguments& given) : persistent_block{given}, offset_(given.ring_begin) {
    due_ = nanoseconds() + static_cast<int>(given.throttle.nanoseconds_per_byte * chunk_bytes * (block * 37 % blocks));  // Staggers the blocks.
  }

  TGRAPH_DEVICE bool wants_more() const { return true; }

  TGRAPH_DEVICE void warm(const void* from, int bytes) const {
    if (is_elected()) prefetch_to_l2(from, bytes);
  }

  /// `sharers` is how many blocks are dividing the card's bandwidth.
  TGRAPH_DEVICE void send(const chunk_source& chunk, float sharers) {
    const word bytes = chunk.second != nullptr ? 2 * chunk.bytes_each : chunk.bytes_each;
    const word room = (bytes + 127) & ~127U;
    reserve(bytes, room, chunk.readers);
    const float pace = arguments.throttle.nanoseconds_per_byte * sharers;
    copy(chunk.first, chunk.bytes_each, offset_, pace);
    if (chunk.second != nullptr) copy(chunk.second, chunk.bytes_each, offset_ + chunk.bytes_each, pace);
    ++chunk_;
    offset_ += room;
  }

 private:
  // A consumer skips at most 15 chunks. With fewer than 16 in flight, the previous chunk of the slot that it waits on
  // has therefore landed, and the parity is unambiguous.
  static constexpr word most_chunks_in_flight = ring_slots - block_warps - 1;

  TGRAPH_DEVICE void reserve(word bytes, word room, int readers) {
    if (offset_ + room > arguments.ring_end) {
      position_ += arguments.ring_end - offset_;
      offset_ = arguments.ring_begin;
    }
    position_ += room;
    issued_ += bytes;

    const bool is_mine = lane == chunk_ % ring_slots;
    if (slot_.is_held & (is_mine | (position_ - slot_.position > arguments.ring_end - arguments.ring_begin))) {
      wait(empty(lane), slot_.chunk);
      slot_.is_held = slot_.is_flying = false;
    }
    if (is_mine) {
      control().offsets[lane] = offset_;
      empty(lane).arrive(block_warps - readers);
      full(lane).arrive_expecting(bytes);
    }
    if (slot_.is_flying & ((chunk_ - slot_.chunk >= most_chunks_in_flight) | (issued_ - slot_.issued > arguments.throttle.bytes_in_flight))) {
      wait(full(lane), slot_.chunk);
      slot_.is_flying = false;
    }
    if (is_mine) slot_ = {chunk_, position_ - room, issued_ - bytes, true, true};
    __syncwarp();
  }

  TGRAPH_DEVICE void copy(const byte* from, int bytes, word offset, float pace) {
    TGRAPH_ROLLED
    for (int done = 0; done < bytes; done += arguments.throttle.piece_bytes) {
      const int piece = lesser(arguments.throttle.piece_bytes, bytes - done);
      if (pace != 0) keep_pace(piece * pace);
      if (is_elected()) stream_to_shared(shared_memory() + offset + done, from + done, piece, full(chunk_));
    }
  }

  TGRAPH_DEVICE void keep_pace(float duration) {
    int late = static_cast<int>(nanoseconds() - due_);
    TGRAPH_ROLLED
    for (int polls = 0; late < 0 && polls < 4096; ++polls) late = static_cast<int>(nanoseconds() - due_);
    due_ += static_cast<int>(duration) + (late < 0 ? late : greater(0, late - arguments.throttle.credit));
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

}  // namespace tgraph::gpu::detail
