#pragma once

#include <tgraph/cuda/executor/step_kernel/tags.cuh>

namespace tgraph::gpu::detail {

/// Fills the ring. It is one warp, in step. Lane s minds slot s, so the waits for room and for landings need no loop.
class producer : public tagged_access {
 public:
  TGRAPH_DEVICE explicit producer(const step_arguments& given)
      : tagged_access{{given}}, next_{given.layout.ring.begin} {
    note_time(&block_times::start);
    due_ = nanoseconds() + static_cast<int>(arguments.layout.ring.throttle.nanoseconds_per_byte * chunk_bytes *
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
    reserve(bytes, readers);
    if (arguments.layout.ring.throttle.nanoseconds_per_byte != 0)
      keep_pace(arguments.layout.ring.throttle.nanoseconds_per_byte * sharers * bytes);
    fill(copy_group(full(next_.chunk), bytes), shared_memory() + next_.offset);
    next_.pass(bytes);
  }

  /// Keeps memory busy until the next kernel starts to read, and waits for the copies, which a thread must not outlive.
  TGRAPH_DEVICE void finish() const {
    prefetch_share(arguments.next_reads);
    if (slot_.is_flying) wait(full(lane), slot_.chunk);
    __syncwarp();
    note_time(&block_times::end);
  }

  /// The value that a stage last left with each lane, to spare a later one a trip to memory.
  struct {
    const float* row = nullptr;
    int value = 0;
  } remembered;

 private:
  TGRAPH_DEVICE void note_time(word block_times::* event) const {
    if (arguments.times != nullptr && lane == 0) arguments.times[blockIdx.x].*event = nanoseconds();
  }

  TGRAPH_DEVICE void wait(mbarrier barrier, word chunk) const {
    wait_for(barrier, chunk / ring_slots, arguments.step.alarm);
  }

  TGRAPH_DEVICE void reserve(word bytes, int readers) {
    const ring_settings& ring = arguments.layout.ring;
    next_.reserve(ring, bytes);
    const bool is_mine = lane == next_.chunk % ring_slots;
    if (next_.must_be_free(ring, slot_, is_mine)) {
      wait(empty(lane), slot_.chunk);
      slot_.is_held = slot_.is_flying = false;
    }
    if (is_mine) {
      control().offsets[lane] = next_.offset;
      if (readers < block_warps) empty(lane).arrive_for(block_warps - readers);
    }
    if (next_.must_have_landed(ring, slot_)) {
      wait(full(lane), slot_.chunk);
      slot_.is_flying = false;
    }
    if (is_mine) slot_ = next_.slot_for(bytes);
    __syncwarp();
  }

  TGRAPH_DEVICE void keep_pace(float duration) {
    int late = static_cast<int>(nanoseconds() - due_);
    TGRAPH_ROLLED
    for (int polls = 0; late < 0 && polls < 4096; ++polls) late = static_cast<int>(nanoseconds() - due_);
    due_ += static_cast<int>(duration) + (late < 0 ? late : greater(0, late - arguments.layout.ring.throttle.credit));
  }

  ring_cursor next_;
  word due_;
  ring_slot slot_{};
};

/// A body that names the tiles that its `run` will read, in order.
template <class Body, class Record>
concept streams = std::same_as<decltype(Body::stream), void(const Record&, producer&)>;

}  // namespace tgraph::gpu::detail
