#pragma once

#include <tgraph/cuda/matmul/records.hpp>

#include <cstring>
#include <type_traits>

namespace tgraph::gpu::detail {

/// The base is the joined matrix of a short step, and `each` is one expert's, for a long one.
template <operation Op>
  requires std::derived_from<Op, ops::expert_projection>
struct record<Op> : projection_record<typename Op::dense> {
  using dense = typename Op::dense;
  using single = std::conditional_t<Op::is_summed, ops::matmul, dense>;

  expert_plan plan;
  projection_record<single> each;
  bool can_join;

  record(const stage_operands& operands, stage_needs& needs)
      : record(from_first_rows(parameters<Op>(operands)), needs) {}

 private:
  record(const parameters<Op>& given, stage_needs& needs)
      : projection_record<dense>(joined(given), needs),
        plan{given.choice,
             given.dense.rows_of(0),
             given.dense.input.columns,
             divide_up(given.dense.rows_of(0), formats::tile_rows),
             divide_up(given.dense.input.columns, formats::tile_columns),
             {},
             given.dense.input.x.layout.is_dense()},
        each(one_expert(given, needs)),
        can_join(Op::is_summed ? given.dense.input.x.layout.is_dense()
                               : given.choice.input_stride == 0 || (Op::is_stacked && suits_blocks(given, needs))) {
    for (int part = 0; part < this->most_matrices; ++part) {
      plan.panel_strides[part] = given.dense.matrices[part].expert_stride / formats::tile_rows;
      plan.biases[part] = given.dense.matrices[part].bias;
      this->has_expert_biases |= plan.biases[part] != nullptr;
    }
    needs.experts.is_cached ? use_cache(given, needs)
                            : plan.plan_early_reads(this->own_branches[0], needs.gpu.multiprocessors);
    if (!Op::is_summed) this->own_branches[0].rows = plan.choice.used * plan.rows;
    this->is_weighted = Op::is_summed;
    this->is_stacked = Op::is_stacked && plan.choice.input_stride != 0;
    this->has_padded_experts = !Op::is_summed && plan.rows % formats::tile_rows != 0;
    this->has_padded_inputs = Op::is_summed && plan.columns % formats::tile_columns != 0;
    this->experts_offset = static_cast<std::uint16_t>(address_of(&plan) - address_of(this));
    this->plan_batches(needs, 1);  // With several tokens, each has only a few blocks.
    if (Op::is_summed && plan.has_dense_input && plan.columns % 4 == 0 && plan.choice.input_stride == plan.columns)
      this->layout.has_plain_input = this->input.x.token_stride != 0 && address_of(this->input.x.data) % 16 == 0;
    needs.reads = {};
    needs.can_have_prologue = false;
    needs.shares_experts = !Op::is_stacked && 16 * plan.choice.used >= plan.choice.experts;
    needs.kernel_shared_bytes = matmul_shared_bytes(needs.gpu, needs.codebooks);
    needs.takes_several_tokens = !this->is_stacked || plan.choice.used * needs.most_tokens <= needs.gpu.multiprocessors;
    needs.needs_kernel_boundary = !can_join;
    if (needs.is_persistent) return;
    const sorting_space space(plan.choice, needs.most_tokens, mma_matmul::groups * matmul_input::group_tokens);
    direct_matmul::choose(each, needs, plan.choice.experts, plan.choice.used);
    needs.scratch_bytes =
        greater(product_bytes(given, needs) + space.bytes() + matmul_input::bytes(space.rows, plan.column_tiles) +
                    plan.choice.experts * direct_matmul::converted_bytes(each),
                stream_k_plan::scratch_bytes(*this, needs.most_tokens, needs.gpu));
  }

  /// Short steps read each expert from its slot or from the host, and long ones from the lanes.
  void use_cache(const parameters<Op>& given, stage_needs& needs) {
    plan.cache = needs.experts.entries;
    plan.counts_uses = needs.experts.counts_uses;
    for (int part = 0; part < this->most_matrices; ++part) {
      const std::size_t skipped = skipped_bytes(given.dense.matrices[part]);
      plan.slots[part] = pointer_to<byte>(address_of(needs.experts.slots[part]) + skipped);
      each.own_branches[0].first_panels[part].data = pointer_to<byte>(address_of(needs.experts.lanes[part]) + skipped);
    }
    needs.least_streamed_tokens = 16 * plan.choice.experts / plan.choice.used;
  }

  static std::size_t skipped_bytes(const matrix_view& weights) {
    return formats::tiled_bytes(weights.format, weights.first_row, weights.columns);
  }

  bool suits_blocks(const parameters<Op>& given, const stage_needs& needs) const {
    return this->layout.has_plain_input && given.choice.used <= needs.gpu.multiprocessors &&
           given.dense.matrices[0].bias == nullptr;
  }

  static parameters<Op> from_first_rows(parameters<Op> given) {
    for (matrix_view& weights : given.dense.matrices) weights.data += skipped_bytes(weights);
    return given;
  }

  static parameters<dense> joined(const parameters<Op>& given) {
    parameters<dense> all = given.dense;
    const expert_choice& choice = given.choice;
    for (matrix_view& weights : all.matrices) weights.bias = nullptr;
    if constexpr (Op::is_summed) {
      const int padded = round_up(all.input.columns, formats::tile_columns);
      if (choice.input_stride != padded) all.input.x.layout = {padded, choice.input_stride, 1};
      all.input.columns += (choice.used - 1) * padded;
    } else {
      for (matrix_view& weights : all.matrices) weights.rows = choice.used * round_up(weights.rows, formats::tile_rows);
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
    if constexpr (!Op::is_summed) std::memcpy(one.extras, given.dense.extras, sizeof one.extras);
    if (Op::is_summed) one.outputs[0] = {pointer_to<float>(needs.scratch), given.choice.used * one.rows_of(0), false};
    needs.scratch += product_bytes(given, needs);
    return {one, needs};
  }
};

}  // namespace tgraph::gpu::detail
