#pragma once

#include <tgraph/cuda/matmul/decode/small_batch_layout.hpp>
#include <tgraph/cuda/matmul/direct/plan.hpp>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>
#include <tgraph/plan/stages/experts.hpp>
#include <tgraph/plan/stages/head_matmul.hpp>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct record<Op> : projection_record<Op> {
  record(const stage_operands& operands, stage_needs& needs) : projection_record<Op>(parameters<Op>(operands), needs) {
    const int tiles = this->layout.column_tiles;
    needs.share_memory([for_gemv = needs.shared_bytes_for(1)](int tokens) {
      return tokens == 1 ? for_gemv : small_batch_layout{tokens}.bytes();
    });
    needs.kernel_shared_bytes = matmul_shared_bytes(needs.gpu, needs.codebooks);
    needs.scratch_bytes = std::size_t{small_batch_layout::scratch_bytes_a_tile} * tiles;
    this->plan_spread(needs);
    if (needs.is_persistent) return;
    const std::size_t long_input_bytes = split_k_bytes(needs.gpu) + matmul_input::bytes(needs.most_tokens, tiles);
    needs.scratch_bytes = greater(needs.scratch_bytes + long_input_bytes,
                                  stream_k_plan::scratch_bytes(*this, needs.most_tokens, needs.gpu));
    direct_matmul::choose(*this, needs);
    needs.scratch_bytes = greater(needs.scratch_bytes, long_input_bytes + direct_matmul::converted_bytes(*this));
  }
};

/// A task is some units of one head, for up to 16 tokens. Their inputs are in shared memory, as right operands of mma.
template <> struct record<ops::head_matmul> : parameters<ops::head_matmul> {
  static constexpr int task_tokens = 16;
  static constexpr int step_bytes = 2 * 256 + 8;  ///< For 16 columns, with padding that spreads them over the banks.

  int column_tiles;
  int tile_bytes;
  int chunk_shift;
  int warps;  ///< That multiply. They take units in turn, and none may skip more chunks than the ring allows.

  record(const stage_operands& operands, stage_needs& needs)
      : parameters(operands),
        column_tiles(divide_up(weights.columns, formats::tile_columns)),
        tile_bytes(formats::tile_bytes(weights.format)),
        chunk_shift(chunk_shift_for(tile_bytes)),
        warps(lesser(block_warps, (14 << chunk_shift) / column_tiles)) {
    require(x.layout.columns % shape.columns == 0, "a head cannot span the rows of a strided view; copy it first");
    needs.share_memory([this](int /*tokens*/) { return 16 * column_tiles * step_bytes; });
    needs.codebooks.add(weights.format);
    needs.needs_step_kernel = true;
  }
};

template <operation Op>
  requires std::derived_from<Op, ops::any_route>
struct record<Op> : plain_record<Op> {
  using plain_record<Op>::plain_record;
};

}  // namespace tgraph::gpu::detail
