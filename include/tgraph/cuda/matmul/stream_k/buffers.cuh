#pragma once

#include <tgraph/cuda/matmul/stream_k/input.cuh>

// A stream-K block's shared memory, and the warps that fill it: a ring of inputs for all, and a ring of weights for
// each group of four warps.
namespace tgraph::gpu::detail {

TGRAPH_DEVICE int count_expert_blocks(const stream_k_plan& plan) {
  return plan.is_sorted() ? uniform(__ldcg(plan.experts.count)) : 1;
}

/// Walks through the tiles of weights that one warp multiplies.
class weight_stream {
 public:
  stream_k_cursor at;
  const byte* next = nullptr;
  int tile_bytes = 0;

  TGRAPH_DEVICE weight_stream(const stream_k_plan& plan, const stream_k_cursor& start, int warp) : at(start) {
    find_panel(plan, warp);
  }

  /// Where there is none, another stands in, and nothing reads its sums.
  static TGRAPH_DEVICE int panel_of(const stream_k_plan& plan, const stream_k_cursor& at, int warp) {
    return lesser(at.row_block * stream_k_plan::warps + warp, plan.panels - 1);
  }

  TGRAPH_DEVICE void advance(const stream_k_plan& plan, int warp) {
    next += tile_bytes;
    if (plan.advance(at)) find_panel(plan, warp);
  }

 private:
  TGRAPH_DEVICE void find_panel(const stream_k_plan& plan, int warp) {
    if (at.left <= 0) return;
    int panel = panel_of(plan, at, warp);
    const stream_k_plan::matrix& owner = plan.matrix_of(panel);
    if (plan.is_sorted()) panel += __ldcg(&plan.experts.blocks[at.expert_block].expert) * owner.expert_stride;
    tile_bytes = owner.tile_bytes;
    next = owner.data + (std::size_t{1} * (panel - owner.first_panel) * plan.column_tiles + at.tile) * tile_bytes;
  }
};

/// One side's place in a ring, whose buffers each have an mbarrier for "full" and then one for "free".
class buffer_ring {
 public:
  static constexpr int barrier_bytes = 64;
  static_assert(16 * stream_k_plan::most_buffers <= barrier_bytes);

  int buffer = 0;

  /// Ring 0 has the inputs.
  TGRAPH_DEVICE buffer_ring(const byte* shared, int ring, int buffers)
      : barriers_(shared_address(shared) + ring * barrier_bytes), buffers_(buffers) {}

  /// All of a block's threads call it, and then meet at a barrier.
  static TGRAPH_DEVICE void initialise(const byte* shared) {
    const int ring = 8 * threadIdx.x / barrier_bytes;
    if (ring > stream_k_plan::warps / 4) return;
    mbarrier{shared_address(shared) + 8 * threadIdx.x}.initialise(threadIdx.x % 2 == 0 ? 1
                                                                  : ring == 0          ? stream_k_plan::warps
                                                                                       : 4);
  }

  TGRAPH_DEVICE mbarrier full() const { return {barriers_ + 16 * buffer}; }
  TGRAPH_DEVICE void wait_until_full(const alarm& alarm) const { wait_for(full(), lap_, alarm); }
  TGRAPH_DEVICE void wait_until_free(const alarm& alarm) const { wait_for(free(), lap_ + 1, alarm); }

  /// The kernel before is still running, and its loads would queue behind those of a whole ring.
  TGRAPH_DEVICE void pace_first_lap(const alarm& alarm) const {
    if (lap_ == 0 && buffer > 0) wait_for({full().address - 16}, 0, alarm);
  }

  TGRAPH_DEVICE void release() {
    __syncwarp();
    if (is_elected()) free().arrive();
    advance();
  }

  TGRAPH_DEVICE void advance() {
    if (++buffer < buffers_) return;
    buffer = 0;
    ++lap_;
  }

 private:
  TGRAPH_DEVICE mbarrier free() const { return {full().address + 8}; }

  word barriers_;
  int buffers_;
  word lap_ = 0;
};

struct token_range {
  int first = 0;
  int count = 0;

  static TGRAPH_DEVICE token_range of(const stream_k_plan& plan, const stream_k_cursor& at) {
    int2 ends{static_cast<int>(blockIdx.y) * plan.block_tokens, plan.tokens};
    if (plan.is_sorted()) ends = __ldcg(reinterpret_cast<const int2*>(plan.experts.blocks + at.expert_block));
    return {uniform(ends.x), uniform(lesser(ends.y - ends.x, plan.block_tokens))};
  }

  TGRAPH_DEVICE int groups() const { return (count + 7) >> 3; }
};

/// `shared` is aligned to 1024, as the offsets in the plan expect.
TGRAPH_DEVICE void fetch_weights(const stream_k_plan& plan, byte* shared, int group, const alarm& alarm) {
  buffer_ring ring(shared, 1 + group, plan.weight_buffers);
  const int warp = 4 * group + threadIdx.x % 4;
  TGRAPH_ROLLED
  for (weight_stream own(plan, plan.start_of(blockIdx.x, count_expert_blocks(plan)), warp); own.at.left > 0;
       own.advance(plan, warp), ring.advance()) {
    const int own_bytes = lesser(own.tile_bytes, plan.weight_bytes);
    ring.wait_until_free(alarm);
    ring.pace_first_lap(alarm);
    const copy_group copies(ring.full(), warp_sum<1, 2>(own_bytes));
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) {
      byte* to = shared + plan.weights_offset(ring.buffer, 4 * group + i);
      const auto* from = pointer_to<const byte>(__shfl_sync(all_lanes, address_of(own.next), i));
      const int bytes = __shfl_sync(all_lanes, own_bytes, i);
      plan.token_blocks == 1 ? copies.copy<reuse::never>(to, from, bytes) : copies.copy<reuse::soon>(to, from, bytes);
    }
  }
}

TGRAPH_DEVICE void fetch_inputs(const stream_k_plan& plan, byte* shared, const alarm& alarm) {
  const tiled_input& input = plan.input;
  buffer_ring ring(shared, 0, plan.input_buffers);
  stream_k_cursor at = plan.start_of(blockIdx.x, count_expert_blocks(plan));
  token_range tokens = at.left > 0 ? token_range::of(plan, at) : token_range();
  wait_for_previous_kernel();
  TGRAPH_ROLLED
  for (; at.left > 0; ring.advance()) {
    ring.wait_until_free(alarm);
    const copy_group copies(ring.full(), tokens.groups() * (matmul_input::group_bytes + 32));
    copies.copy<reuse::soon>(shared + plan.inputs_offset(ring.buffer), input.group(at.tile, tokens.first),
                             tokens.groups() * matmul_input::group_bytes);
    copies.copy<reuse::soon>(shared + plan.factors_offset(ring.buffer),
                             reinterpret_cast<const byte*>(input.factors + at.tile * input.rows + tokens.first),
                             tokens.groups() * 32);
    if (plan.advance(at) && at.row_block == 0 && at.left > 0) tokens = token_range::of(plan, at);
  }
}

}  // namespace tgraph::gpu::detail
