#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/head_steps.cuh>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/plan/stages/attention.hpp>

namespace tgraph::gpu::detail {

/// For kernels with a warp for each head: x counts the tokens, and y the heads, four to a block.
struct head_context : token_context {
  static constexpr int warps = 4;

  int head = blockIdx.y * warps + warp_index();

  static launch_shape shape(int tokens, int heads) { return {dim3(tokens, divide_up(heads, warps)), 32 * warps}; }

  TGRAPH_DEVICE explicit head_context(const step_view& view) : token_context{view} { wait_for_previous_kernel(); }
};

template <std::derived_from<ops::any_store> Store>
__global__ void __launch_bounds__(32 * head_context::warps)
    store_heads(const __grid_constant__ parameters<Store> stage, const __grid_constant__ step_view step) {
  __shared__ alignas(16) __half rows[head_context::warps][largest_head];
  const head_context context(step);
  if (context.head >= stage.cache.heads) return;
  __half* row = rows[threadIdx.x / 32];
  with_head_width(stage.cache.head_size,
                  [&]<int Width> { read_head<Width>(stage.source, context.head, context, row); });
  __syncwarp();
  write_cell(stage.cache, context.head, row, context);
}

template <class... Step> struct body<ops::store<Step...>> {
  static void launch(const parameters<ops::store<Step...>>& stage, const launcher& launch) {
    launch(store_heads<ops::store<Step...>>, head_context::shape(launch.tokens, stage.cache.heads), stage, launch.step);
  }
};

}  // namespace tgraph::gpu::detail
