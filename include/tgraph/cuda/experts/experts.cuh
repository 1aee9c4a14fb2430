#pragma once

#include <tgraph/cuda/experts/expert_sort.cuh>
#include <tgraph/cuda/experts/gather.cuh>
#include <tgraph/cuda/experts/records.hpp>
#include <tgraph/cuda/matmul/projection.cuh>

#include <tuple>

namespace tgraph::gpu::detail {

/// Weighs and sums each token's products, and applies the epilogue: x counts the tokens, and y the rows.
template <std::derived_from<ops::projection> Dense>
__global__ void sum_experts(const __grid_constant__ projection_record<Dense> stage,
                            const __grid_constant__ expert_choice choice, const float* products) {
  wait_for_previous_kernel();
  const int token = blockIdx.x;
  const int rows = stage.own_branches[0].rows;
  const int index = blockIdx.y * blockDim.x + threadIdx.x;
  if (index >= rows) return;
  const output_row<Dense> row(stage, index / formats::tile_rows, index % formats::tile_rows);
  const auto others = row.read(token);
  products += std::size_t{1} * token * choice.used * rows + index;
  float total = 0;
#pragma unroll 8
  for (int rank = 0; rank < choice.used; ++rank)
    total = fmaf(*choice.weights.at(token, rank), products[std::size_t{1} * rank * rows], total);
  row.write(
      token, true, [&](int /*only*/) { return total / stage.own_branches[0].scales[0]; }, others);  // Scaled already.
}

/// A long step's products: sorts the choices, and multiplies each expert by all its rows at once.
template <std::derived_from<ops::projection> Each>
void multiply_experts(const projection_record<Each>& each, const expert_plan& plan, const launcher& launch) {
  const expert_choice& choice = plan.choice;
  const sorting_space space(choice, launch.tokens, block_tokens(each, launch));
  byte* scratch = each.scratch;
  const expert_blocks blocks = space.place(scratch, plan);
  launch_sort(choice, block_tokens(each, launch), blocks, launch);
  const sorted_input input{{scratch + space.bytes(), space.rows}, blocks.rows, choice.used, choice.input_stride};
  prepare_matmul_input(each, input, space.choices, launch);
  multiply_blocks(each, input, blocks, space.blocks, {choice.experts, {plan.panel_strides[0], plan.panel_strides[1]}},
                  launch);
}

template <operation Op>
  requires std::derived_from<Op, ops::expert_projection>
struct body<Op> {
  template <operation... Plan> using in_step_kernel = short_projection<epilogue_table<Plan...>>;
  using dense = typename Op::dense;

  static void launch(const record<Op>& stage, const launcher& launch) {
    if (stage.can_join && launch.is_short() && launch.fits_step_kernel()) {
      if (stage.has_expert_biases) route(stage, launch);  // Without tags, a block cannot wait for the choices.
      const int least = stage.is_stacked ? stage.plan.choice.used : 1;
      const int blocks = greater(least, lesser(stage.units, launch.gpu.multiprocessors / launch.tokens));
      return launch.in_step_kernel(blocks * launch.tokens, blocks);
    }
    launcher own = launch;
    own.overlaps = launch.overlaps && stage.plan.cache == nullptr;  // Kernels read their weights before they wait.
    launch_long(stage, own);
  }

 private:
  static void launch_long(const record<Op>& stage, const launcher& launch) {
    stream_k_stage product(stage, launch);
    if (!product.is_prepared || !product.plan.is_chosen()) route(stage, launch);
    if (stage.plan.cache != nullptr) {
      launch_gather(stage, stage.each, launch);
      product.take_weights_of(stage.each);
    }
    if (product.plan.is_chosen()) {
      if (!product.is_prepared) launch_sort(stage.plan.choice, product.plan.block_tokens, product.plan.experts, launch);
      const auto& results = std::get<Op::is_summed ? 0 : 1>(std::tie(stage, stage.each));
      return product.template run<dense, Op::is_summed ? row_kind::sum_of_choices : row_kind::choice>(
          results, stage.each, stage.plan);
    }
    multiply_experts(stage.each, stage.plan, launch);
    if constexpr (Op::is_summed)
      launch(sum_experts<dense>, {dim3(launch.tokens, divide_up(stage.plan.rows, 256)), 256}, stage, stage.plan.choice,
             stage.each.own_branches[0].y.data);
  }

  static void route([[maybe_unused]] const record<Op>& stage, [[maybe_unused]] const launcher& launch) {
    if constexpr (Op::routes) body<typename Op::router>::launch(stage.plan.choice.router, launch);
  }
};

}  // namespace tgraph::gpu::detail
