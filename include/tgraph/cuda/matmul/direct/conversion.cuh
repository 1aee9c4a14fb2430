#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/direct/integer_weights.cuh>

// Weights that tensor cores cannot read as they are kept are converted anew for each step, into the scratch.
namespace tgraph::gpu::detail {

/// The warps take the tiles in turn. Each slab passes through shared memory, so that it is written in whole lines.
template <int = 0>
__global__ void __launch_bounds__(32 * converting_warps, 2)
    convert_to_halves(const __grid_constant__ converted_projection stage, byte* to) {
  using formats::slab_bytes;
  __shared__ uint4 slabs[converting_warps][slab_bytes / 16];
  const int lane = threadIdx.x % 32;
  const int warp = warp_index();
  const panel weights = stage.start_panel();
  wait_for_previous_kernel();
  TGRAPH_ROLLED
  for (int index = warp; index < stage.core.layout.column_tiles; index += converting_warps) {
    weight_tile fragments{};  // Or ptxas keeps the last tile's, and spills.
    unpack_tile(weights.format, weights.data + index * weights.tile_bytes, lane, stage.books, fragments);
    auto* const own = reinterpret_cast<uint4*>(to + (stage.first_tile() + index) * 4 * slab_bytes);
    TGRAPH_UNROLL
    for (int step = 0; step < 16; ++step) {
      write_fragment(reinterpret_cast<byte*>(slabs[warp]), lane, step % 4, fragments.squares[step]);
      if (step % 4 < 3) continue;
      __syncwarp();
      TGRAPH_UNROLL
      for (int i = 0; i < slab_bytes / 16; i += 32) own[step / 4 * slab_bytes / 16 + i + lane] = slabs[warp][i + lane];
      __syncwarp();
    }
  }
}

/// A template, so that only files that call it compile its kernels.
template <int = 0>
void convert_weights(const projection_core& stage, const expert_stack& stack, byte* to, const launcher& launch) {
  const int book_bytes = codebook_layout::single_bytes(launch.needs.codebooks);
  converted_projection weights{stage, {}, {launch.needs.codebooks, book_bytes}, stack};
  for (int index = 0; index < stage.branch_count; ++index) weights.branches[index] = stage.branch(index);
  launch(stage.direct_elements == element_type::halves ? convert_to_halves<> : convert_to_integers<>,
         {dim3(stage.units * stage.most_matrices, stack.count), 32 * converting_warps, book_bytes}, weights, to);
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void convert_weights<>(const projection_core&, const expert_stack&, byte*, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
