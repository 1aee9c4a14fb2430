#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/recurrent/delta_scan.cuh>
#include <tgraph/cuda/recurrent/delta_steps.cuh>

namespace tgraph::gpu::detail {

template <int Size>
void launch_chunks(const delta_net_parameters& stage, const chunk_plan& plan, const launcher& launch) {
  using rows = scanned_rows<Size>;
  const int heads = stage.core.value_heads;
  launch(prepare_chunks<Size>, {dim3(heads, launch.tokens / chunk_tokens), chunk_preparation<Size>::threads}, stage,
         plan, launch.step);
  constexpr int buffer_bytes = chunk_plan::buffer_bytes(Size);
  const int buffers = lesser(most_scan_buffers, launch.gpu.shared_bytes / buffer_bytes);
  launch(scan_chunks<Size>,
         {dim3(Size / (16 * rows::warps), heads, launch.signature.prompts), 32 * rows::warps, buffers * buffer_bytes},
         stage, plan, buffers, launch.table.prompt_starts(launch.signature), launch.step);
}

/// The kernels find out for themselves how long each sequence is, so that one graph serves all steps of a signature.
template <int = 0>
void launch_delta_net(const delta_net_parameters& stage, const chunk_plan& plan, const launcher& launch) {
  const delta_core& core = stage.core;
  if (plan.chunks(launch.signature.longest()) > 0)
    core.size == 64 ? launch_chunks<64>(stage, plan, launch) : launch_chunks<128>(stage, plan, launch);
  const dim3 blocks(divide_up(core.size, rows_a_stepping_block), core.value_heads, launch.signature.segments);
  launch(step_through_tokens<>, {blocks, largest_delta_head}, stage, plan, launch.step);
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_delta_net<>(const delta_net_parameters&, const chunk_plan&, const launcher&);
#endif

template <operation Op>
  requires std::same_as<Op, ops::gated_delta_net> || std::same_as<Op, ops::stored_delta_net>
struct body<Op> {
  static void launch(const record<Op>& stage, const launcher& launch) { launch_delta_net(stage, stage.plan, launch); }
};

}  // namespace tgraph::gpu::detail
