#pragma once

#include <tgraph/backend/peer_link.hpp>
#include <tgraph/cuda/executor/step_kernel/ring.cuh>
#include <tgraph/cuda/executor/step_kernel/tags.hpp>
#include <tgraph/cuda/executor/step_view.cuh>

// What the step kernel's parts agree on. It runs either one stage, for the kernels lowering, or a persistent run.
namespace tgraph::gpu::detail {

struct step_arguments {
  const byte* records;
  int record_stride;
  int stages;
  int tokens;
  int blocks_each;  ///< For each token, in stages that take one. 0 if there are none.
  word tag = 0;     ///< 0 for one stage, whose inputs are complete.
  word tag_bits = 0;
  step_kernel_layout layout;
  step_view step;
  first_reads next_reads{};
  block_times* times = nullptr;
  int is_timed = 0;
  word* timeline = nullptr;  ///< The marks of a `timeline`.
  peer_inboxes peers{};
  step_row rows[most_decode_tokens] = {};  ///< If `step.rows` is null.
};

using step_kernel = void (*)(step_arguments);

template <class Body>
concept takes_all_tokens = Body::takes_all_tokens;

/// A block's part in the current stage, which its producer and consumers must agree on.
struct block_role {
  const step_arguments& arguments;
  int lane = threadIdx.x % 32;
  int block = 0;
  int blocks = 0;
  int token = 0;

  /// False if the block has none.
  template <class Body> TGRAPH_DEVICE bool enter() {
    block = blockIdx.x;
    blocks = opaque(gridDim.x);
    token = 0;
    return takes_all_tokens<Body> || take_one_token();
  }

  /// Divides the blocks among the tokens. False if this one is left over.
  TGRAPH_DEVICE bool take_one_token() {
    if (arguments.tokens == 1) return true;
    blocks = arguments.blocks_each;
    token = small_quotient(block, blocks);
    block -= token * blocks;
    return token < arguments.tokens;
  }

  TGRAPH_DEVICE int tokens() const { return arguments.tokens; }
  TGRAPH_DEVICE const step_row& row(int back = 0) const {
    return control().rows[(token - back) & (most_decode_tokens - 1)];
  }
  TGRAPH_DEVICE const int* pages() const { return arguments.step.pages_of(row()); }
};

/// The stages' records pass through shared memory, since a miss in L1 would cost as much as a small stage.
class record_queue {
 public:
  static constexpr int slots = record_slots;
  static constexpr int lead = 2;  ///< How many stages before the producer needs a record it asks for it.

  TGRAPH_DEVICE explicit record_queue(const step_arguments& arguments) : arguments_(arguments) {}

  TGRAPH_DEVICE void open() const {
    if (const int lane = threadIdx.x % 32; lane < slots) {
      full(lane).initialise(1);
      empty(lane).initialise(block_warps);
    }
  }

  TGRAPH_DEVICE void request(word stage) const {
    if (stage >= arguments_.stages) return;
    if (stage >= slots) wait_for(empty(stage), stage / slots - 1, arguments_.step.alarm);
    __syncwarp();
    copy_group(full(stage), arguments_.record_stride)
        .copy<reuse::soon>(slot(stage), arguments_.records + stage * arguments_.record_stride,
                           arguments_.record_stride);
  }

  TGRAPH_DEVICE const byte* acquire(word stage) const {
    wait_for(full(stage), stage / slots, arguments_.step.alarm);
    return slot(stage);
  }

  TGRAPH_DEVICE void release(word stage) const {
    __syncwarp();
    if (is_elected()) empty(stage).arrive();
  }

 private:
  TGRAPH_DEVICE byte* start() const { return shared_memory() + arguments_.layout.records_offset; }
  TGRAPH_DEVICE byte* slot(word stage) const {
    return start() + record_barrier_bytes + stage % slots * arguments_.record_stride;
  }
  TGRAPH_DEVICE mbarrier full(word stage) const { return {shared_address(start() + stage % slots * 16)}; }
  TGRAPH_DEVICE mbarrier empty(word stage) const { return {full(stage).address + 8}; }

  const step_arguments& arguments_;
};

}  // namespace tgraph::gpu::detail
