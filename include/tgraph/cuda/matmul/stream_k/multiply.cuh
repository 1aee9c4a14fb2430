#pragma once

#include <tgraph/cuda/matmul/stream_k/warps.cuh>

// The products of a stream-K matmul. It knows no epilogue, so one kernel serves all models. x counts the shares, and y
// the blocks of tokens.
namespace tgraph::gpu::detail {

inline constexpr int stream_k_threads = 32 * (stream_k_plan::warps + 4);

template <std::derived_from<stream_k_warp> Warp>
TGRAPH_DEVICE void run_stream_k(const stream_k_plan& plan, const alarm& alarm) {
  byte* shared = shared_memory() + uniform(-shared_address(shared_memory()) & 1023);
  buffer_ring::initialise(shared);
  fill_codebooks(plan.codebooks, stream_k_threads);
  __syncthreads();
  const int warp = warp_index();
  if (warp < stream_k_plan::warps) {
    take_registers<Warp::registers>();
    return Warp(plan, shared, warp, alarm).run();
  }
  give_up_registers<32>();
  if (warp == stream_k_plan::warps + 3) return fetch_inputs(plan, shared, alarm);
  fetch_weights(plan, shared, warp - stream_k_plan::warps, alarm);
}

/// The last four warps fetch. The experts' blocks are two kernels old, so it may read them before it waits.
///
/// For up to 64 tokens it leaves enough registers, so that the fix-up and then the next product can start
/// beside it.
template <std::derived_from<stream_k_warp> Warp>
__global__ void __maxnreg__(has_wgmma ? (3 * Warp::registers + 32) / 4 : 128)
    multiply_stream_k([[maybe_unused]] const __grid_constant__ stream_k_plan plan,
                      [[maybe_unused]] const __grid_constant__ alarm alarm) {
  if constexpr (Warp::is_compiled) run_stream_k<Warp>(plan, alarm);
}

// Templates, so that only files that call them compile their kernels.

template <int = 0> void launch_stream_k(const stream_k_plan& plan, const launcher& launch) {
  const auto kernel =
      plan.is_interleaved
          ? (plan.is_narrow() ? multiply_stream_k<interleaving_warp<8>> : multiply_stream_k<interleaving_warp<18>>)
          : (plan.is_narrow() ? multiply_stream_k<alternating_warp<8>> : multiply_stream_k<alternating_warp<16>>);
  launch(kernel, {dim3(plan.shares, plan.token_blocks), stream_k_threads, launch.gpu.shared_bytes}, plan,
         launch.step.alarm);
}

template <int = 0>
void launch_preparation(const projection_core& stage, const stream_k_plan& plan, const expert_choice& choice,
                        const launcher& launch) {
  launch(prepare_tiles<>, tile_warps::shape(plan.tokens * greater(choice.used, 1) * plan.column_tiles, 16, launch.gpu),
         stage.input, form_of_input(stage, launch), plan, greater(choice.used, 1), choice.input_stride);
}

#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_stream_k<>(const stream_k_plan&, const launcher&);
extern template void launch_preparation<>(const projection_core&, const stream_k_plan&, const expert_choice&,
                                          const launcher&);
#endif

}  // namespace tgraph::gpu::detail
