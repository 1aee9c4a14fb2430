#pragma once

#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/matmul/decode/gemv.cuh>
#include <tgraph/cuda/matmul/decode/small_batch.cuh>
#include <tgraph/cuda/matmul/direct/multiply.cuh>
#include <tgraph/cuda/matmul/mma_matmul.cuh>
#include <tgraph/cuda/matmul/records.hpp>
#include <tgraph/cuda/matmul/stream_k/stage.cuh>
#include <tgraph/cuda/matmul/wgmma_matmul.cuh>

#include <utility>

namespace tgraph::gpu::detail {

/// Without tags, blocks cannot wait for each other's conversions. x counts the tokens, and y the tiles, four to a
/// block.
template <int = 0>
__global__ void __launch_bounds__(128)
    convert_batch_inputs(const __grid_constant__ projection_core stage, const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  if (const int tile = 4 * blockIdx.y + warp_index(); tile < stage.layout.column_tiles)
    convert_batch_input(stage, token_context{step}, gridDim.x, tile * gridDim.x + blockIdx.x);
}

inline int block_tokens(const projection_core& stage, const launcher& launch) {
  return stage.is_direct(launch.tokens) ? direct_matmul::task_tokens : block_tokens(launch.gpu);
}

/// A long product of at most `count` blocks of tokens.
template <std::derived_from<ops::projection> Op, token_blocks Blocks>
void multiply_blocks(const projection_record<Op>& stage, const matmul_input& input, const Blocks& blocks, int count,
                     const expert_stack& stack, const launcher& launch) {
  if (stage.is_direct(launch.tokens)) return launch_direct_matmul(stage, input, blocks, count, stack, launch);
  const int shared_bytes = matmul_shared_bytes(launch.gpu, launch.needs.codebooks);
  if (!launch.gpu.has_wgmma) {
    using shape = mma_matmul;
    const dim3 tiles(count, divide_up(stage.units, shape::warps));
    return launch(multiply_with_mma<Op, Blocks>, {tiles, 32 * shape::warps, shared_bytes}, stage, input, blocks,
                  {launch.needs.codebooks, shared_bytes});
  }
  using shape = wgmma_matmul;
  int tile_bytes = 0;
  bool all_common = true;
  for (const projection_branch& owner : stage.own_branches)
    for (const panel& each : owner.first_panels) {
      tile_bytes = greater<int>(tile_bytes, each.tile_bytes);
      all_common = all_common && (each.tile_bytes == 0 || formats::is_common(each.format));
    }
  shape plan{.token_blocks = count,
             .row_blocks = divide_up(stage.units, shape::warps * wgmma_units_a_warp<Op>),
             .weight_buffers = 2 * tile_bytes <= shape::weight_bytes ? 2 : 1,
             .partials = reinterpret_cast<float*>(stage.scratch),
             .codebooks = {launch.needs.codebooks, shared_bytes}};
  const std::size_t weight_bytes =
      std::size_t{1} * stage.units * stage.most_matrices * stage.layout.column_tiles * tile_bytes;
  plan.shares_inputs = std::cmp_less_equal(8 * weight_bytes, launch.gpu.l2_bytes);
  if (!Blocks::are_sorted) plan.choose_split_k(stage.layout.column_tiles, launch.tokens, launch.gpu.multiprocessors);
  const auto kernel = all_common ? multiply_with_wgmma<Op, Blocks, true>
                                 : multiply_with_wgmma<Op, Blocks, formats::supported::are_common>;
  launch(kernel, {dim3(lesser(plan.tasks(), launch.gpu.multiprocessors)), 32 * shape::warps, shared_bytes}, stage, plan,
         input, launch.step, blocks);
}

/// Every projection of a short step.
template <class Epilogues> struct short_projection {
  using record = projection_core;
  static constexpr bool takes_all_tokens = true;

  static TGRAPH_DEVICE void stream(const record& stage, producer& producer) {
    if constexpr (Epilogues::has_experts) {
      if (stage.experts_offset != 0) {
        if (take_experts(stage, producer))
          stream_experts<Epilogues::has_scored_routes, Epilogues::has_stacks>(stage, producer);
        return;
      }
    }
    const bool is_one = producer.tokens() == 1;
    const bool is_narrow = is_one && take_narrow(stage, producer);
    if (Epilogues::has_experts && is_one && spread_rows::are_taken(stage, producer)) {
      prefetch_gain(stage, producer);
      return spread_rows(stage, producer).prefetch();
    }
    if (is_narrow) prefetch_panels(stage, producer);
    stream_panels(stage, producer,
                  is_one ? stage.layout.units_at_once : small_batch_layout{producer.tokens()}.units_at_once(stage),
                  is_one ? stage.layout.column_tiles : stage.layout.sharing_warps());
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    const bool is_routed = Epilogues::has_experts && stage.experts_offset != 0;
    if (!is_routed && context.tokens() > 1) return small_batch<Epilogues>::run(stage, context);
    if (!is_routed) take_narrow(stage, context);
    if (!is_routed || take_experts(stage, context)) gemv<Epilogues>::run(stage, context);
  }

 private:
  /// The last blocks take it, as the stage before has left the most room in their rings.
  static TGRAPH_DEVICE bool take_narrow(const record& stage, block_role& role) {
    if (!Epilogues::has_experts || !stage.is_narrow) return false;
    role.block = role.blocks - 1 - role.block;
    return true;
  }

  static TGRAPH_DEVICE bool take_experts(const record& stage, block_role& role) {
    if (!role.take_one_token()) return false;
    return !(Epilogues::has_stacks && stage.is_stacked) || experts_of(stage).keep_to_one(role.block, role.blocks);
  }
};

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct body<Op> {
  template <operation... Plan> using in_step_kernel = short_projection<epilogue_table<Plan...>>;

  /// Launches the first of the kernels that suits the tokens, the formats and the GPU.
  static void launch(const record<Op>& stage, const launcher& launch) {
    const bool is_short = launch.tokens == 1 || (launch.is_short() && stage.layout.has_plain_input);
    if (is_short && launch.fits_step_kernel()) {
      if (launch.tokens > 1)
        launch(convert_batch_inputs<>, {dim3(launch.tokens, divide_up(stage.layout.column_tiles, 4)), 128}, stage,
               launch.step);
      return launch.in_step_kernel(lesser(stage.units, launch.gpu.multiprocessors), 0);
    }
    if (stream_k_stage product(stage, launch); product.plan.is_chosen())
      return product.template run<Op, row_kind::token>(stage, stage, {});

    const matmul_input input =
        launch.form_given_to(&stage) == result_form::halves
            ? matmul_input(reinterpret_cast<byte*>(const_cast<float*>(stage.input.x.data)), launch.tokens)
            : long_input_of(stage, launch);
    if (!launch.has_prepared(&stage)) prepare_matmul_input(stage, input, launch.tokens, launch);
    multiply_blocks(stage, input, dense_blocks{launch.tokens}, divide_up(launch.tokens, block_tokens(stage, launch)),
                    {}, launch);
  }
};

}  // namespace tgraph::gpu::detail
