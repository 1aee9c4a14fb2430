#pragma once

#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/matmul_output.cuh>
#include <tgraph/cuda/matmul/tile_fragments.cuh>

#include <cuda_pipeline.h>

// A projection of several tokens with mma.sync, for GPUs and builds without warp groups.
namespace tgraph::gpu::detail {

struct mma_matmul {
  static constexpr int warps = 8;   ///< A unit each.
  static constexpr int groups = 8;  ///< Of tokens.
  static constexpr int buffer_bytes = groups * matmul_input::group_bytes;
};

/// Weights go straight to registers. Inputs pass through two buffers in shared memory.
template <std::derived_from<ops::projection> Op>
TGRAPH_DEVICE void multiply_block(const projection_record<Op>& stage, const matmul_input& input,
                                  const token_blocks auto& blocks, const codebook_layout& books) {
  using branches = typename parameters<Op>::branches;
  using shape = mma_matmul;
  const int lane = threadIdx.x % 32;
  const int unit = blockIdx.y * shape::warps + warp_index();
  const int branch = stage.branch_of(unit);
  books.fill(32 * shape::warps);
  wait_for_previous_kernel();
  if constexpr (std::remove_cvref_t<decltype(blocks)>::are_sorted) {
    if (blockIdx.x >= *blocks.count) return;
  }
  const token_block block = blocks(blockIdx.x, 8 * shape::groups);
  const int first_group = block.first / 8;
  const auto buffer = [](int tile) { return shared_memory() + tile % 2 * shape::buffer_bytes; };
  const auto fetch = [&](int tile) {
    for (int offset = 16 * threadIdx.x; offset < shape::buffer_bytes; offset += 16 * 32 * shape::warps)
      __pipeline_memcpy_async(buffer(tile) + offset, input.group(tile, first_group) + offset, 16);
    __pipeline_commit();
  };

  float totals[branches::most_matrices][shape::groups][4] = {};
  fetch(0);
  for (int tile = 0; tile < stage.layout.column_tiles; ++tile) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (tile + 1 < stage.layout.column_tiles) fetch(tile + 1);
    TGRAPH_UNROLL
    for (int part = 0; part < branches::most_matrices; ++part) {
      if (unit >= stage.units || part >= branches::matrices_of(branch)) break;
      const panel weights = stage.panel_of(unit + blocks.first_unit(block, part), stage.own_branches[branch], part);
      uint4 fragments[16];
      unpack_tile(weights.format, weights.data + tile * weights.tile_bytes, lane, books, fragments);
      TGRAPH_UNROLL
      for (int step = 0; step < 16; step += 2) {
        TGRAPH_UNROLL
        for (int group = 0; group < shape::groups; ++group) {
          const uint4 x = load_matrices(buffer(tile) + group * matmul_input::group_bytes +
                                        matmul_input::offset(lane % 8, 2 * step + lane / 8));
          multiply_add(totals[part][group], fragments[step], x.x, x.y);
          multiply_add(totals[part][group], fragments[step + 1], x.z, x.w);
        }
      }
    }
  }

  __syncthreads();
  write_products(stage, unit, blocks, block, input.factors, totals,
                 (&at<transpose_buffer>(shared_memory(), 0))[warp_index()]);
}

template <std::derived_from<ops::projection> Op, token_blocks Blocks>
__global__ void __launch_bounds__(32 * mma_matmul::warps)
    multiply_with_mma([[maybe_unused]] const __grid_constant__ projection_record<Op> stage,
                      [[maybe_unused]] matmul_input input, [[maybe_unused]] Blocks blocks,
                      [[maybe_unused]] const __grid_constant__ codebook_layout books) {
  if constexpr (!has_wgmma) multiply_block(stage, input, blocks, books);
}

}  // namespace tgraph::gpu::detail
