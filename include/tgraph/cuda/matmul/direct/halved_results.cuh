#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/direct/halved_results.hpp>
#include <tgraph/cuda/matmul/half_scale.cuh>

namespace tgraph::gpu::detail {

inline constexpr int settling_warps = 16;

/// Gives each token its factor. A block takes a group of tokens.
template <int = 0>
__global__ void __launch_bounds__(32 * settling_warps) settle_scales(halved_results to, int tokens, int row_blocks) {
  __shared__ float of_warps[settling_warps][to.group_tokens];
  wait_for_previous_kernel();
  const int lane = threadIdx.x % 32;
  const int token = blockIdx.x * to.group_tokens + lane;
  float largest = 0;
#pragma unroll 8
  for (int block = threadIdx.x / 32; block < row_blocks && token < tokens; block += settling_warps)
    largest = fmaxf(largest, __ldcg(to.largest + std::size_t{1} * block * to.input.rows + token));
  of_warps[threadIdx.x / 32][lane] = largest;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  for (const auto& each : of_warps) largest = fmaxf(largest, each[lane]);
  const half_scale further(__float_as_uint(fminf(largest * to.usual_scale, 0x1p127F)), -100);
  to.input.factors[token] = further.inverse() / to.usual_scale;
  const bool has_misfit = __any_sync(all_lanes, further.shift != 0);
  if (lane == 0) to.misfits[blockIdx.x] = has_misfit;
}

/// A template, so that only files that call it compile its kernel.
template <int = 0> void launch_settling(const halved_results& to, int row_blocks, const launcher& launch) {
  launch(settle_scales<>, {dim3(to.groups(launch.tokens)), 32 * settling_warps}, to, launch.tokens, row_blocks);
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_settling<>(const halved_results&, int, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
