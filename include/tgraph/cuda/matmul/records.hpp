#pragma once

#include <tgraph/cuda/matmul/small_batch_layout.hpp>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>
#include <tgraph/plan/stages/experts.hpp>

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
    if (needs.is_persistent) return;
    needs.scratch_bytes =
        greater(needs.scratch_bytes + split_k_bytes(needs.gpu) + matmul_input::bytes(needs.most_tokens, tiles),
                stream_k_plan::scratch_bytes(*this, needs.most_tokens, needs.gpu));
  }
};

template <> struct record<ops::route> : plain_record<ops::route> {
  using plain_record::plain_record;
};

}  // namespace tgraph::gpu::detail
