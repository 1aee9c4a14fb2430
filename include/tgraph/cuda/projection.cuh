#pragma once

#include <tgraph/cuda/matmul.cuh>
#include <tgraph/cuda/matvec.cuh>
#include <tgraph/cuda/stage_kernel.cuh>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct body<Op> : matvec<Op> {
  struct record : projection_record<Op> {
    int blocks;
    int shared_bytes;

    record(operand_cursor& operands, stage_needs& needs)
        : projection_record<Op>(operands, needs), blocks(lesser(this->units,  needs.multiprocessors)), shared_bytes(needs.shared_bytes) {
      if (needs.has_own_kernels) needs.scratch_bytes = matmul_input::bytes(needs.most_tokens, this->layout.column_tiles);
    }
  };

  static int blocks(const record& stage, int /*tokens*/) { return stage.blocks; }

  /// One token is a mat-vec, unless its rows are too long for this card's shared memory.
  static bool launch(const record& stage, const launcher& launch) {
    if (launch.tokens == 1 && fits_beside_ring(stage.shared_bytes, launch.card)) return false;
    const matmul_input input(stage.scratch, launch.tokens);
    launch(prepare_matmul_input<>, {dim3(launch.tokens), preparing_threads}, stage.input, stage.layout.has_plain_input, input);
    using shape = portable_matmul;
    const dim3 blocks(divide_up(input.groups, shape::groups), divide_up(stage.units, shape::warps));
    launch(multiply_with_mma<Op>, {blocks, 32 * shape::warps, 2 * shape::buffer_bytes}, stage, input, launch.tokens);
    return true;
  }
};

}  // namespace tgraph::gpu::detail
