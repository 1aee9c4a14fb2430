#pragma once

#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/stages/collectives.hpp>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, joins_ranks>
struct record<Op> : parameters<Op> {
  bool gathers = std::same_as<Op, ops::all_gather>;
  int result_size;
  int most_tokens;
  exchange_place place;
  float* sums;  ///< Outside the persistent kernel. A result may be in host memory, and is then summed in the scratch.

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<Op>(operands),
        result_size(operands.result().shape.size()),
        most_tokens(needs.most_tokens),
        place(needs.exchange),
        sums(this->y.is_final ? pointer_to<float>(needs.scratch) : this->y.data) {
    require(!gathers || needs.most_tokens < 65536, "a gather takes steps of at most 65,535 tokens");
    if (this->y.is_final && !needs.is_persistent)
      needs.scratch_bytes = sizeof(float) * needs.most_tokens * this->y.token_stride;
  }
};

/// Ranks that are streams of one process exchange up to so many floats at a time.
inline constexpr int floats_a_round = 1 << 20;

/// Each has two inboxes for every rank.
inline std::size_t inbox_bytes(int ranks) { return sizeof(float) * 2 * ranks * floats_a_round; }

}  // namespace tgraph::gpu::detail
