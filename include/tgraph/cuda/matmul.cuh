#pragma once

#include <tgraph/cuda/matmul_input.cuh>
#include <tgraph/cuda/projection_record.cuh>
#include <tgraph/cuda/tile_fragments.cuh>

#include <cuda_pipeline.h>

// A projection of several tokens with mma.sync, for every supported card.
namespace tgraph::gpu::detail {

/// Applies the norm's factor, the biases and the epilogue to one output's raw products, and writes it.
template <std::derived_from<ops::projection> Op>
TGRAPH_DEVICE void finish_product(const parameters<Op>& stage, int branch, int token, int row, float factor, const float* raw) {
  using branches = typename parameters<Op>::branches;
  float products[branches::most_matrices];
  float extras[branches::most_extras + 1];
  TGRAPH_UNROLL
  for (int i = 0; i < branches::most_matrices; ++i) {
    const float* bias = i < branches::matrices_of(branch) ? stage.matrices[branches::first_matrix(branch) + i].bias : nullptr;
    products[i] = fmaf(raw[i], factor, bias != nullptr ? __ldg(bias + row) : 0);
  }
  TGRAPH_UNROLL
  for (int i = 0; i < branches::most_extras; ++i)
    if (i < branches::extras_of(branch)) extras[i] = *stage.extras[branches::first_extra(branch) + i].at(token, row);
  stage.outputs[branch].row(token)[row] = branches::finish(branch, products, extras);
}

struct portable_matmul {
  static constexpr int warps = 8;   ///< A unit each.
  static constexpr int groups = 8;  ///< Of tokens.
  static constexpr int buffer_bytes = groups * matmul_input::group_bytes;
};

/// Weights go straight to registers. Inputs pass through two buffers in shared memory.
template <std::derived_from<ops::projection> Op>
__global__ void __launch_bounds__(32 * portable_matmul::warps)
    multiply_with_mma(const __grid_constant__ projection_record<Op> stage, matmul_input input, int tokens) {
  using branches = typename parameters<Op>::branches;
  using shape = portable_matmul;
  const int lane = threadIdx.x % 32;
  const int unit = blockIdx.y * shape::warps + warp_index();
  const int branch = stage.branch_of(unit);
  const int first_group = blockIdx.x * shape::groups;
  const auto buffer = [](int tile) { return shared_memory() + tile % 2 * shape::buffer_bytes; };
  const auto fetch = [&](int tile) {
    for (int offset = 16 * threadIdx.x; offset < shape::buffer_bytes; offset += 16 * 32 * shape::warps)
      __pipeline_memcpy_async(buffer(tile) + offset, input.group(tile, first_group) + offset, 16);
    __pipeline_commit();
  };

  float totals[branches::most_matrices][shape::groups][4] = {};
  wait_for_previous_kernel();
  fetch(0);
  for (int tile = 0; tile < stage.layout.column_tiles; ++tile) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (tile + 1 < stage.layout.column_tiles) fetch(tile + 1);
    TGRAPH_UNROLL
    for (int part = 0; part < branches::most_matrices; ++part) {
      if (unit >= stage.units || part >= branches::matrices_of(branch)) break;
      const strip weights = stage.strip_of(unit, branch, part);
      uint4 fragments[16];
      unpack_tile(weights.format, weights.data + tile * weights.tile_bytes, lane, fragments);
      TGRAPH_UNROLL
      for (int step = 0; step < 16; step += 2) {
        TGRAPH_UNROLL
        for (int group = 0; group < shape::groups; ++group) {
          const uint4 x = load_matrices(buffer(tile) + group * matmul_input::group_bytes + step * 256 + lane * 16);
          multiply_add(totals[part][group], fragments[step], x.x, x.y);
          multiply_add(totals[part][group], fragments[step + 1], x.z, x.w);
        }
      }
    }
  }

  if (unit >= stage.units) return;
  TGRAPH_UNROLL
  for (int i = 0; i < 4 * shape::groups; ++i) {
    const int token = (first_group + i / 4) * 8 + 2 * (lane & 3) + i % 2;
    const int row = stage.first_row_of(unit, branch) + (lane >> 2) + (i & 2) * 4;
    float raw[branches::most_matrices];
    TGRAPH_UNROLL
    for (int part = 0; part < branches::most_matrices; ++part) raw[part] = totals[part][i / 4][i % 4];
    if (token < tokens && row < stage.rows_of(branch)) finish_product<Op>(stage, branch, token, row, input.factors[token], raw);
  }
}

}  // namespace tgraph::gpu::detail
