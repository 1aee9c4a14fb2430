#pragma once

#include <tgraph/cuda/experts/expert_sort.cuh>
#include <tgraph/cuda/matmul/projection.cuh>

#include <type_traits>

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
  row.write(token, true, [total](int /*only*/) { return total; }, others);
}

/// A long step's products: sorts the choices, and multiplies each expert by all its rows at once.
template <std::derived_from<ops::projection> Each>
void multiply_experts(const projection_record<Each>& each, const expert_plan& plan, const launcher& launch) {
  const expert_choice& choice = plan.choice;
  if (choice.routes()) body<ops::route>::launch(choice.router, launch);
  const sorting_space space(choice, launch.tokens, block_tokens(launch.card));
  byte* scratch = each.scratch;
  const expert_blocks blocks{space.count(scratch),
                             space.block_list(scratch),
                             space.owners(scratch),
                             plan.rows,
                             {plan.panel_strides[0], plan.panel_strides[1]}};
  launch_sort(choice, block_tokens(launch.card), space.choice_rows(scratch), blocks, launch);
  const sorted_input input{
      {scratch + space.bytes(), space.rows}, space.choice_rows(scratch), choice.used, choice.input_stride};
  prepare_matmul_input(each, input, space.choices, launch);
  multiply_blocks(each, input, blocks, space.blocks, launch);
}

template <operation Op>
  requires std::derived_from<Op, ops::expert_projection>
struct body<Op> {
  template <operation... Plan> using in_step_kernel = short_projection<epilogue_table<Plan...>>;
  using dense = typename Op::dense;
  using single = std::conditional_t<Op::is_summed, ops::matmul, dense>;

  /// The base is the joined matrix of a short step, and `each` is one expert's, for a long one.
  struct record : projection_record<dense> {
    expert_plan plan;
    projection_record<single> each;
    bool can_join;

    record(operand_cursor& operands, stage_needs& needs) : record(from_first_rows(parameters<Op>(operands)), needs) {}

   private:
    record(const parameters<Op>& given, stage_needs& needs)
        : projection_record<dense>(joined(given), needs),
          plan{given.choice,
               given.dense.rows_of(0),
               given.dense.input.columns,
               divide_up(given.dense.rows_of(0), formats::tile_rows),
               divide_up(given.dense.input.columns, formats::tile_columns),
               {}},
          each(one_expert(given, needs)),
          can_join(Op::is_summed ? given.dense.input.x.layout.is_dense() : given.choice.input_stride == 0) {
      for (int part = 0; part < this->most_matrices; ++part)
        plan.panel_strides[part] = given.dense.matrices[part].expert_stride / formats::tile_rows;
      plan.plan_early_reads(this->own_branches[0], needs.multiprocessors);
      if (!Op::is_summed) this->own_branches[0].rows = plan.choice.used * plan.rows;
      this->is_weighted = Op::is_summed;
      this->has_padded_experts = !Op::is_summed && plan.rows % formats::tile_rows != 0;
      this->experts_offset = static_cast<std::uint16_t>(address_of(&plan) - address_of(this));
      this->plan_batches(needs, 1);  // With several tokens, each has only a few blocks.
      needs.reads = {};
      needs.takes_several_tokens = true;
      needs.needs_kernel_boundary = !can_join;
      if (!needs.has_own_kernels) return;
      const sorting_space space(plan.choice, needs.most_tokens, mma_matmul::groups * matmul_input::group_tokens);
      needs.scratch_bytes =
          product_bytes(given, needs) + space.bytes() + matmul_input::bytes(space.rows, plan.column_tiles);
    }

    static parameters<Op> from_first_rows(parameters<Op> given) {
      for (matrix_view& weights : given.dense.matrices)
        weights.data += formats::tiled_bytes(weights.format, weights.first_row, weights.columns);
      return given;
    }

    static parameters<dense> joined(const parameters<Op>& given) {
      parameters<dense> all = given.dense;
      const expert_choice& choice = given.choice;
      if constexpr (Op::is_summed) {
        const int padded = round_up(all.input.columns, formats::tile_columns);
        if (choice.input_stride != padded) all.input.x.layout = {padded, choice.input_stride, 1};
        all.input.columns += (choice.used - 1) * padded;
      } else {
        for (matrix_view& weights : all.matrices)
          weights.rows = choice.used * round_up(weights.rows, formats::tile_rows);
      }
      return all;
    }

    static std::size_t product_bytes(const parameters<Op>& given, const stage_needs& needs) {
      const std::size_t floats = std::size_t{1} * needs.most_tokens * given.choice.used * given.dense.rows_of(0);
      return Op::is_summed ? round_up(floats * sizeof(float), 256) : 0;
    }

    /// Products that are to be summed go to the start of the scratch.
    static projection_record<single> one_expert(const parameters<Op>& given, stage_needs needs) {
      parameters<single> one;
      one.input = given.dense.input;
      std::memcpy(one.matrices, given.dense.matrices, sizeof one.matrices);
      one.outputs[0] = given.dense.outputs[0];
      if (Op::is_summed)
        one.outputs[0] = {pointer_to<float>(needs.scratch_address), given.choice.used * one.rows_of(0), false};
      needs.scratch_address += product_bytes(given, needs);
      return {one, needs};
    }
  };

  static void launch(const record& stage, const launcher& launch) {
    if (stage.can_join && launch.tokens <= most_decode_tokens && launch.fits_step_kernel(stage.shared_bytes)) {
      const int blocks = greater(1, lesser(stage.units, launch.card.multiprocessors / launch.tokens));
      return launch.in_step_kernel(blocks * launch.tokens, blocks, stage.shared_bytes);
    }
    multiply_experts(stage.each, stage.plan, launch);
    if constexpr (Op::is_summed)
      launch(sum_experts<dense>, {dim3(launch.tokens, divide_up(stage.plan.rows, 256)), 256}, stage, stage.plan.choice,
             stage.each.own_branches[0].y.data);
  }
};

}  // namespace tgraph::gpu::detail
