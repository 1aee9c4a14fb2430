#pragma once

#include <tgraph/cuda/device/wgmma.cuh>
#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/matmul_output.cuh>
#include <tgraph/cuda/matmul/tile_fragments.cuh>

#include <cuda_pipeline.h>

// A projection of several tokens with mma.sync, for GPUs and builds without warp groups.
namespace tgraph::gpu::detail {

/// Groups of a `matmul_input` in shared memory, as a `shared_tile` of tokens by columns.
struct input_tile {
  const byte* start;

  template <bool Transposed> TGRAPH_DEVICE uint4 square(int down, int across) const {
    const int lane = threadIdx.x % 32;
    return load_matrices<Transposed>(start + (2 * down + lane / 8 % 2) * matmul_input::group_bytes +
                                     matmul_input::offset(lane % 8, 2 * across + lane / 16));
  }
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
  fill_codebooks(books, 32 * shape::warps);
  wait_for_previous_kernel();
  if constexpr (std::remove_cvref_t<decltype(blocks)>::are_sorted) {
    if (blockIdx.x >= *blocks.count) return;
  }
  const token_block block = blocks(blockIdx.x, 8 * shape::groups);
  const auto buffer = [](int tile) { return shared_memory() + tile % 2 * shape::buffer_bytes; };
  const auto fetch = [&](int tile) {
    for (int offset = 16 * threadIdx.x; offset < shape::buffer_bytes; offset += 16 * 32 * shape::warps)
      __pipeline_memcpy_async(
          buffer(tile) + offset,
          input.line(block.first + offset / matmul_input::group_bytes * 8, 4 * tile + offset / 1024 % 4) +
              offset % 1024,
          16);
    __pipeline_commit();
  };

  register_tile<float, 8 * shape::groups> totals[branches::most_matrices];
  fetch(0);
  for (int tile = 0; tile < stage.layout.column_tiles; ++tile) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (tile + 1 < stage.layout.column_tiles) fetch(tile + 1);
    TGRAPH_ROLLED  // Every format's unpacking is in here.
    for (int part = 0; part < branches::most_matrices; ++part) {
      if (unit >= stage.units || part >= branches::matrices_of(branch)) break;
      const panel weights = stage.panel_of(unit + blocks.first_unit(block, part), stage.own_branches[branch], part);
      weight_tile fragments;
      unpack_tile(weights.format, weights.data + tile * weights.tile_bytes, lane, books, fragments);
      if (part == 0) {
        multiply_add_transposed(totals[0], fragments, input_tile{buffer(tile)});
      } else {
        multiply_add_transposed(totals[branches::most_matrices - 1], fragments, input_tile{buffer(tile)});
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
