#pragma once

#include <tgraph/cuda/matmul/direct/conversion.cuh>
#include <tgraph/cuda/matmul/direct/fetch.cuh>
#include <tgraph/cuda/matmul/direct/results.cuh>

namespace tgraph::gpu::detail {

inline constexpr int direct_threads =
    32 * (direct_matmul::warps + direct_matmul::copying_warps + direct_matmul::scaling_warps);

template <std::derived_from<ops::projection> Op, token_blocks Blocks>
__global__ void __launch_bounds__(direct_threads, 1)
    multiply_directly(const __grid_constant__ projection_record<Op> stage, const __grid_constant__ direct_matmul plan,
                      const __grid_constant__ matmul_input input, const __grid_constant__ Blocks blocks,
                      const __grid_constant__ alarm alarm) {
  direct_ring ring(plan, alarm);
  ring.initialise();
  wait_for_previous_kernel();
  const int warp = warp_index();
  if (warp < plan.warps) {
    take_registers<224>();
    const sums_layout layout{warp};
    for_each_task(plan, blocks, [&](const direct_task& task) TGRAPH_INLINE {
      if (task.block.first + layout.first_token() >= task.block.end) {
        TGRAPH_ROLLED
        for (int line = 0; line < plan.lines; ++line, ring.advance()) {
          ring.wait_until_full();
          ring.release(ring.buffer);
        }
        return;
      }
      const direct_results<Op, Blocks> results(stage, plan, blocks, task, layout);
      line_sums sums;
      multiply_lines(plan, ring, layout, sums, [&]() TGRAPH_INLINE { results.prefetch(); });
      results.write(sums, input.factors);
    });
  } else {
    give_up_registers<56>();
    if (const int copier = warp - plan.warps; copier < plan.copying_warps) {
      for_each_task(plan, blocks, [&](const direct_task& task) TGRAPH_INLINE {
        copy_lines(plan, ring, copier, input, task.block,
                   find_panel(stage, plan, blocks, task, panel_to_copy(plan, copier)));
      });
    } else if (plan.elements != element_type::halves) {
      const int place = threadIdx.x - 32 * (plan.warps + plan.copying_warps);
      for_each_task(plan, blocks, [&](const direct_task& task) TGRAPH_INLINE {
        follow_scales(plan, ring, place, find_panel(stage, plan, blocks, task, place / 4));
      });
    }
  }
  if (plan.cluster > 1) sync_cluster();  // Neither block may leave while the other can still reach it.
}

/// Products of 8-bit elements have fewer true bits than a bfloat, so the next matmul may as well read half the bytes.
inline bool hand_over_bfloats(const projection_core& stage, const launcher& launch) {
  const auto* next = static_cast<const projection_core*>(launch.next_projection);
  if (stage.direct_elements == element_type::halves || next == nullptr || launch.handover == nullptr ||
      !launch.feeds_only_next || !next->reads_plainly(stage.branch(0).y, stage.branch(0).rows))
    return false;
  *launch.handover = {.record = next, .tokens = launch.tokens, .is_bfloats = true};
  return true;
}

/// The product of at most `count` blocks of tokens, whose input is ready.
template <std::derived_from<ops::projection> Op, token_blocks Blocks>
void launch_direct_matmul(const projection_record<Op>& stage, const matmul_input& input, const Blocks& blocks,
                          int count, const expert_stack& stack, const launcher& launch) {
  direct_matmul plan(stage, count, Blocks::are_sorted, launch.gpu);
  if (stage.converts_weights) {
    byte* const converted = input.end(stage.layout.column_tiles);
    convert_weights(stage, stack, converted, launch);
    plan.converted = converted;
  }
  plan.writes_bfloats = can_narrow<Op, Blocks> && hand_over_bfloats(stage, launch);
  const int grid = lesser(plan.tasks(), launch.gpu.multiprocessors / plan.cluster * plan.cluster);
  launch(multiply_directly<Op, Blocks>, {dim3(grid), direct_threads, plan.shared_bytes, plan.cluster}, stage, plan,
         input, blocks, launch.step.alarm);
}

}  // namespace tgraph::gpu::detail
