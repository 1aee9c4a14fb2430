#pragma once

#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/stages/embedding.hpp>
#include <tgraph/plan/stages/low_rank.hpp>
#include <tgraph/plan/stages/own_kernel.hpp>
#include <tgraph/plan/stages/pointwise.hpp>
#include <tgraph/plan/stages/pool.hpp>
#include <tgraph/plan/stages/rowwise.hpp>
#include <tgraph/plan/stages/tap.hpp>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, pointwise> || std::same_as<Op, ops::embedding> || std::same_as<Op, ops::fed_vector> ||
           std::same_as<Op, ops::position_embedding> || std::same_as<Op, ops::token_number> ||
           std::same_as<Op, ops::tap> || std::same_as<Op, ops::low_rank_update>
struct record<Op> : plain_record<Op> {
  using plain_record<Op>::plain_record;
};

/// A warp holds one tile of a projection's input.
inline constexpr int prologue_runs = 2;

template <operation Op>
  requires std::derived_from<Op, makes_rows>
struct record<Op> : parameters<Op> {
  /// Of 128 columns, that each warp of a block has the registers to hold.
  static constexpr int held_runs = parameters<Op>::arity <= 5 ? 3 : prologue_runs;

  bool is_prologue;
  bool is_held;  ///< In registers.

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<Op>(operands), is_prologue(needs.is_prologue) {
    needs.share_memory([](int /*tokens*/) { return block_sum_bytes; });
    const auto [columns, rows] = this->result;
    is_held = std::derived_from<Op, normalises> && rows == 1 && columns <= 4 * held_runs * block_threads &&
              columns % 4 == 0 && address_of(this->y.data) % 16 == 0 && this->y.token_stride % 4 == 0;
    for (int i = 0; i < this->arity; ++i) {
      const input_view& x = this->inputs[i];
      const bool is_plain = this->shapes[i] == this->result && x.layout.is_dense() && address_of(x.data) % 16 == 0 &&
                            x.token_stride % 4 == 0;
      is_held = is_held && (is_plain || (this->shapes[i].size() == 1 && x.token_stride == 0));
    }
    needs.can_be_prologue = prologue_op<Op> && is_held && columns <= 4 * prologue_runs * block_threads;
  }
};

template <operation Op>
  requires std::derived_from<Op, own_kernel> || std::same_as<Op, ops::pool_text>
struct record<Op> : plain_record<Op>, kernel_boundary {
  using plain_record<Op>::plain_record;
};

}  // namespace tgraph::gpu::detail
