#pragma once

#include <tgraph/cuda/ring.cuh>

// What the persistent kernel's parts agree on.
//
// Blocks never meet at a barrier. Each activation has a buffer of its own, which one stage writes whole in every step.
// A float's two lowest bits are a tag: 1 or 2, turn about from step to step. Readers poll the data until they match.
namespace tgraph::gpu::detail {

inline constexpr word tag_bits = 3;
inline constexpr int marks_a_stage = 8; // TEMPORARY 2

struct persistent_arguments {
  const byte* records;
  int record_stride;
  int records_offset;  ///< Of their copies, in shared memory.
  int stages;
  step_row row;
  const int* pages;
  word tag;
  ring_settings ring;
  word* timeline;  ///< Null, or [block][stage][2]: when it had its inputs, and when it was done.
};

struct only_token {
  static constexpr int token = 0;
  const persistent_arguments& arguments;

  TGRAPH_DEVICE const step_row& row() const { return arguments.row; }
  TGRAPH_DEVICE const int* pages() const { return arguments.pages; }
};

/// The stages' records pass through shared memory, since a miss in L1 would cost as much as a small stage.
class record_queue {
 public:
  static constexpr int slots = 16;
  static constexpr int lead = 3;  ///< How many stages before the producer needs a record it asks for it.
  static constexpr int barrier_bytes = 2 * slots * sizeof(std::uint64_t);

  static int bytes(int stride) { return barrier_bytes + slots * stride; }

  TGRAPH_DEVICE explicit record_queue(const persistent_arguments& arguments) : arguments_(arguments) {}

  TGRAPH_DEVICE void open() const {
    if (threadIdx.x >= slots) return;
    full(threadIdx.x).initialise(1);
    empty(threadIdx.x).initialise(block_warps);
  }

  TGRAPH_DEVICE void request(word stage) const {
    if (stage >= arguments_.stages) return;
    if (stage >= slots) wait_for(empty(stage), stage / slots - 1, arguments_.ring.alarm);
    __syncwarp();
    delivery(full(stage), arguments_.record_stride).copy<reuse::soon>(slot(stage), arguments_.records + stage * arguments_.record_stride, arguments_.record_stride);
  }

  TGRAPH_DEVICE const byte* acquire(word stage) const {
    wait_for(full(stage), stage / slots, arguments_.ring.alarm);
    return slot(stage);
  }

  TGRAPH_DEVICE void release(word stage) const {
    __syncwarp();
    if (is_elected()) empty(stage).arrive();
  }

 private:
  TGRAPH_DEVICE byte* start() const { return shared_memory() + arguments_.records_offset; }
  TGRAPH_DEVICE byte* slot(word stage) const { return start() + barrier_bytes + stage % slots * arguments_.record_stride; }
  TGRAPH_DEVICE memory_barrier full(word stage) const { return {shared_address(start() + stage % slots * 16)}; }
  TGRAPH_DEVICE memory_barrier empty(word stage) const { return {full(stage).address + 8}; }

  const persistent_arguments& arguments_;
};

}  // namespace tgraph::gpu::detail
