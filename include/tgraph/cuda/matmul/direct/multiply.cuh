#pragma once

#include <tgraph/cuda/matmul/direct/conversion.cuh>
#include <tgraph/cuda/matmul/direct/fetch.cuh>
#include <tgraph/cuda/matmul/direct/halved_results.cuh>
#include <tgraph/cuda/matmul/direct/results.cuh>
#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>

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
      direct_results<Op, Blocks> results(stage, plan, blocks, task, layout);
      line_sums sums{};
      const int held = multiply_lines(plan, ring, layout, sums, [&]() TGRAPH_INLINE { results.prefetch(); });
      results.write(sums, input.factors, layout.take_inputs(ring.inputs_of(held)));
      ring.release(held);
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

/// The narrowest form that the next stage can take, if only it reads the results.
inline result_form form_for_next(const projection_core& stage, const launcher& launch) {
  const auto* next = static_cast<const projection_core*>(launch.next_projection);
  const projection_branch& only = stage.branch(0);
  if (next == nullptr || launch.handover == nullptr || !launch.feeds_only_next ||
      !next->reads_plainly(only.y, only.rows))
    return result_form::floats;
  if (launch.gpu.has_wgmma && launch.tokens > stream_k_plan::most_tokens && next->input.gain == nullptr &&
      next->input_elements(launch.tokens) == element_type::halves && only.y.token_stride == only.rows &&
      halved_results::fits(launch.tokens, only.rows))
    return result_form::halves;
  // Products of 8-bit elements have fewer true bits than a bfloat.
  return stage.direct_elements == element_type::halves ? result_form::floats : result_form::bfloats;
}

/// The product of at most `count` blocks of tokens, whose input is ready.
template <std::derived_from<ops::projection> Op, token_blocks Blocks>
void launch_direct_matmul(const projection_record<Op>& stage, const matmul_input& input, const Blocks& blocks,
                          int count, const expert_stack& stack, const launcher& launch) {
  const result_form form = can_narrow<Op, Blocks> ? form_for_next(stage, launch) : result_form::floats;
  direct_matmul plan(stage, count, Blocks::are_sorted, launch.gpu, form);
  if (stage.converts_weights) {  // A dense input may have been handed over outside the scratch.
    byte* const converted = (Blocks::are_sorted ? input : long_input_of(stage, launch)).end(stage.layout.column_tiles);
    convert_weights(stage, stack, converted, launch);
    plan.converted = converted;
  }
  const auto multiply = [&] {
    const int grid = lesser(plan.tasks(), launch.gpu.multiprocessors / plan.cluster * plan.cluster);
    launch(multiply_directly<Op, Blocks>, {dim3(grid), direct_threads, plan.shared_bytes, plan.cluster}, stage, plan,
           input, blocks, launch.step.alarm);
  };
  if (form != result_form::floats)
    *launch.handover = {.record = launch.next_projection, .tokens = launch.tokens, .form = form};
  if (form != result_form::halves) return multiply();

  plan.halved = {stage.branch(0).y.data, launch.tokens, stage.branch(0).rows / formats::tile_columns};
  multiply();
  launch_settling(plan.halved, plan.row_blocks, launch);
  plan.is_repeat = true;
  multiply();
}

}  // namespace tgraph::gpu::detail
