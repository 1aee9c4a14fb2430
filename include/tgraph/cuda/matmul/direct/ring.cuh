#pragma once

#include <tgraph/cuda/device/clusters.cuh>
#include <tgraph/cuda/executor/watchdog.cuh>
#include <tgraph/cuda/matmul/direct/plan.hpp>
#include <tgraph/cuda/matmul/token_blocks.hpp>

namespace tgraph::gpu::detail {

/// One warp's place in the ring of a direct matmul. The buffers come first in shared memory, and then their controls.
class direct_ring : public buffer_cursor {
 public:
  using control = direct_matmul::control;

  TGRAPH_DEVICE direct_ring(const direct_matmul& plan, const alarm& alarm) : plan_(plan), alarm_(alarm) {}

  /// All threads call it.
  TGRAPH_DEVICE void initialise() const {
    if (threadIdx.x < plan_.buffers) {
      full(threadIdx.x)
          .initialise(plan_.copying_warps + (plan_.elements == element_type::halves ? 0 : plan_.scaling_warps));
      free(threadIdx.x).initialise(plan_.warps * plan_.cluster);
    }
    __syncthreads();
    if (plan_.cluster > 1) sync_cluster();
  }

  TGRAPH_DEVICE byte* inputs_of(int index) const { return start_ + index * plan_.buffer_bytes(); }
  TGRAPH_DEVICE byte* inputs() const { return inputs_of(buffer); }
  TGRAPH_DEVICE byte* weights() const { return inputs() + plan_.input_bytes; }
  TGRAPH_DEVICE control& control_of(int index) const {
    return (&at<control>(start_, plan_.buffers * plan_.buffer_bytes()))[index];
  }
  TGRAPH_DEVICE mbarrier full(int index) const { return {shared_address(&control_of(index).full)}; }

  TGRAPH_DEVICE void wait_until_full() const { wait_for(full(buffer), lap, alarm_); }
  TGRAPH_DEVICE void wait_until_free() const { wait_for(free(buffer), lap + 1, alarm_); }

  /// Any block of the cluster writes into all.
  TGRAPH_DEVICE void release(int index) const {
    const int lane = threadIdx.x % 32;
    __syncwarp();
    if (lane < plan_.cluster) has_wgmma&& plan_.cluster > 1 ? arrive_in_block(free(index), lane) : free(index).arrive();
  }

  TGRAPH_DEVICE void advance() { buffer_cursor::advance(plan_.buffers); }

 private:
  TGRAPH_DEVICE mbarrier free(int index) const { return {shared_address(&control_of(index).free)}; }

  const direct_matmul& plan_;
  const alarm& alarm_;
  byte* start_ = shared_memory() + (has_wgmma ? -shared_address(shared_memory()) & 1023 : 0);
};

struct direct_task {
  token_block block;
  int first_panel;  ///< The matrices of a unit are neighbours.
};

/// Whether a repeat takes any of the blocks of tokens from `first` to `end`. Those of a cluster go together.
TGRAPH_DEVICE bool has_misfits(const direct_matmul& plan, int first, int end) {
  static_assert(halved_results::repeated_groups * halved_results::group_tokens == 2 * direct_matmul::task_tokens);
  const auto* pairs = reinterpret_cast<const uint2*>(plan.halved.misfits);
  word found = 0;
  TGRAPH_ROLLED
  for (; first < end; first += 64) {
    const uint2 flags = __ldcg(pairs + lesser<int>(first + threadIdx.x % 32 * 2, end - 1) / 2);
    found |= flags.x | flags.y;
  }
  return uniform(__any_sync(all_lanes, found != 0)) != 0;
}

/// Neighbouring blocks share weights. An expert has few blocks of tokens, so there they share inputs.
template <token_blocks Blocks>
TGRAPH_DEVICE void for_each_task(const direct_matmul& plan, const Blocks& blocks,
                                 std::invocable<direct_task> auto visit) {
  int tasks = plan.tasks();
  if constexpr (Blocks::are_sorted) {
    tasks = plan.row_blocks * uniform(__ldcg(blocks.count));
  } else if (plan.is_repeat && !has_misfits(plan, 0, plan.token_blocks)) {
    tasks = 0;
  }
  TGRAPH_ROLLED
  for (int task = blockIdx.x; task < tasks; task += gridDim.x) {
    const auto [tokens, rows] = plan.place_of(task, Blocks::are_sorted ? 1 : plan.band_blocks);
    if (!Blocks::are_sorted && plan.is_repeat && !has_misfits(plan, tokens, tokens + 1)) continue;
    token_block block = blocks(tokens, plan.task_tokens);
    if constexpr (Blocks::are_sorted) block = {uniform(block.first), uniform(block.end), uniform(block.expert)};
    visit(direct_task{block, rows * plan.panels});
  }
}

}  // namespace tgraph::gpu::detail
