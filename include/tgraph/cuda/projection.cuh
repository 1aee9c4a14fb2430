#pragma once

#include <tgraph/cuda/few_tokens.cuh>
#include <tgraph/cuda/hopper_matmul.cuh>
#include <tgraph/cuda/matmul.cuh>
#include <tgraph/cuda/matvec.cuh>

namespace tgraph::gpu::detail {

/// Launches the first of the kernels that suits the tokens, the formats and the card.
template <std::derived_from<ops::projection> Op> class projection_launch {
 public:
  static std::size_t partial_bytes(int multiprocessors) { return std::size_t{hopper_matmul::most_sliced_waves} * multiprocessors * hopper_matmul::task_bytes; }

  static void run(const projection_record<Op>& stage, int matvec_bytes, const launcher& launch) {
    const dim3 blocks(lesser(stage.units, launch.card.multiprocessors));
    if (launch.tokens == 1 && fits_beside_ring(matvec_bytes, launch.card)) return launch_body<matvec<Op>>(stage, blocks, matvec_bytes, launch);
    if (launch.tokens <= few_tokens<Op>::most_tokens && stage.layout.has_plain_input) {
      const typename few_tokens<Op>::record few(stage, launch.tokens, launch.card);
      if (fits_beside_ring(few.shared_bytes(), launch.card)) return launch_body<few_tokens<Op>>(few, blocks, few.shared_bytes(), launch);
    }

    const matmul_input input(stage.scratch + partial_bytes(launch.card.multiprocessors), launch.tokens);
    launch(prepare_matmul_input<>, {dim3(launch.tokens), preparing_threads}, stage.input, stage.layout.has_plain_input, input);
    if (launch.card.runs_warp_groups) return with_warp_groups(stage, input, launch);

    using shape = portable_matmul;
    const dim3 tiles(divide_up(input.groups, shape::groups), divide_up(stage.units, shape::warps));
    launch(multiply_with_mma<Op>, {tiles, 32 * shape::warps, 2 * shape::buffer_bytes}, stage, input, launch.tokens);
  }

 private:
  static void with_warp_groups(const projection_record<Op>& stage, const matmul_input& input, const launcher& launch) {
    using shape = hopper_matmul;
    static_assert(parameters<Op>::branches::most_matrices <= 2);
    int tile_bytes = 0;
    for (const strip& each : stage.first_strips) tile_bytes = greater<int>(tile_bytes, each.tile_bytes);
    shape plan{.token_blocks = divide_up(input.groups, shape::groups),
               .row_blocks = divide_up(stage.units, shape::warps * hopper_matmul_warp<Op>::units_a_warp),
               .weight_buffers = 2 * tile_bytes <= shape::weight_bytes ? 2 : 1,
               .partials = reinterpret_cast<float4*>(stage.scratch)};
    if (tuning("SLICES", 1)) plan.choose_slices(stage.layout.column_tiles, launch.tokens, launch.card.multiprocessors);
    launch(multiply_with_warp_groups<Op>, {dim3(lesser(plan.tasks(), launch.card.multiprocessors)), 32 * shape::warps, shape::shared_bytes},
           stage, plan, input, launch.step, launch.tokens);
  }
};

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct body<Op> : matvec<Op> {
  struct record : projection_record<Op> {
    int shared_bytes;

    record(operand_cursor& operands, stage_needs& needs) : projection_record<Op>(operands, needs), shared_bytes(needs.shared_bytes) {
      if (needs.has_own_kernels)
        needs.scratch_bytes = projection_launch<Op>::partial_bytes(needs.multiprocessors) + matmul_input::bytes(needs.most_tokens, this->layout.column_tiles);
    }
  };

  static void launch(const record& stage, const launcher& launch) { projection_launch<Op>::run(stage, stage.shared_bytes, launch); }
};

}  // namespace tgraph::gpu::detail
