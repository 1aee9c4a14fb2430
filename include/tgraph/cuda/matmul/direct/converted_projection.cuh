#pragma once

#include <tgraph/cuda/device/async_copies.cuh>
#include <tgraph/cuda/executor/codebooks.cuh>
#include <tgraph/cuda/matmul/direct/plan.hpp>

namespace tgraph::gpu::detail {

inline constexpr int converting_warps = 8;

/// The experts of a projection, if it has any.
struct expert_stack {
  int count = 1;
  int panel_strides[projection_branch::most_matrices] = {};
};

/// A projection's weights without its type, for a kernel with a block for each panel: x counts them, and y the experts.
struct alignas(16) converted_projection {
  projection_core core;
  projection_branch branches[direct_matmul::most_branches];
  codebook_layout books;
  expert_stack stack;

  /// All threads call it. It finds the block's panel, and fetches that and the codebooks.
  TGRAPH_DEVICE panel start_panel() const {
    const int part = core.most_matrices == 1 ? 0 : blockIdx.x % 2;
    const int unit = core.most_matrices == 1 ? blockIdx.x : blockIdx.x / 2;
    const projection_branch& owner = branches[core.branch_of<direct_matmul::most_branches>(unit)];
    const int matrix = lesser(part, owner.matrices - 1);
    const panel own = core.panel_of(unit + blockIdx.y * stack.panel_strides[matrix], owner, matrix);
    if (warp_index() == 0) prefetch_to_l2(own.data, core.layout.column_tiles * own.tile_bytes);
    fill_codebooks(books, 32 * converting_warps);
    __syncthreads();
    return own;
  }

  /// Of the block, among the converted ones.
  TGRAPH_DEVICE std::size_t first_tile() const {
    return (std::size_t{blockIdx.y} * gridDim.x + blockIdx.x) * core.layout.column_tiles;
  }
};

}  // namespace tgraph::gpu::detail
