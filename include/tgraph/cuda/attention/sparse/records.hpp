#pragma once

#include <tgraph/cuda/attention/records.hpp>
#include <tgraph/plan/stages/sparse_attention.hpp>

namespace tgraph::gpu::detail {

template <> struct record<ops::pool_block> : plain_record<ops::pool_block> {
  using plain_record::plain_record;

  // A long step may write over what its first tokens read, so there these are two kernels.
  bool pools = true;
  bool keeps = true;
};

template <class... Step> struct record<ops::keep_rows<Step...>> : parameters<ops::keep_rows<Step...>> {
  record(const stage_operands& operands, stage_needs& /*needs*/) : parameters<ops::keep_rows<Step...>>(operands) {
    check_heads(this->source);
  }
};

/// Bytes from one query to the next in shared memory, with padding that spreads them over the banks.
TGRAPH_HOST_DEVICE int query_stride(int head_size) { return 2 * head_size | 64; }

/// The shared memory with which a block finds the best scores.
struct selection_space {
  static constexpr int digit_bits = 11;

  alignas(16) int counts[1 << digit_bits];
  int of_warps[block_warps];
  int digit;
  int wanted;
  int found;
};

template <class... Step> struct record<ops::best_blocks<Step...>> : parameters<ops::best_blocks<Step...>> {
  static constexpr int queries_offset = sizeof(float) * ops::any_indexer::most_heads;  ///< The weights come first.

  float* scores;
  int scores_stride;

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<ops::best_blocks<Step...>>(operands),
        scores(pointer_to<float>(needs.scratch)),
        scores_stride(round_up(this->core.keys.most_rows, 16)) {
    check_heads(this->queries);
    needs.scratch_bytes = sizeof(float) * needs.most_tokens * scores_stride;
    needs.needs_step_kernel = true;
    needs.share_memory([this](int /*tokens*/) {
      return greater<int>(sizeof(selection_space),
                          queries_offset + round_up(this->core.heads, 8) * query_stride(this->core.keys.head_size));
    });
  }
};

/// A block's shared memory in sparse attention. A bundle's queries follow it.
struct sparse_round {
  static constexpr int tiles = block_warps;

  alignas(16) float scores[tiles][32][4];  ///< As the warps' accumulators hold them.
  attended_rows::place places[tiles * tile_positions];
};

template <class... Step> struct record<ops::sparse_attention<Step...>> : parameters<ops::sparse_attention<Step...>> {
  attention_plan plan;

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<ops::sparse_attention<Step...>>(operands), plan(this->core, needs) {
    check_heads(this->queries);
    needs.share_memory([this](int /*tokens*/) {
      return static_cast<int>(sizeof(sparse_round)) + bundle_heads * query_stride(this->core.value_size);
    });
  }
};

}  // namespace tgraph::gpu::detail
