#pragma once

#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/stages/collectives.hpp>

namespace tgraph::gpu::detail {

/// A result may be in host memory, so it is summed in the scratch.
template <operation Op>
  requires std::derived_from<Op, joins_ranks>
struct record<Op> : parameters<Op>, kernel_boundary {
  float* sums;

  record(const stage_operands& operands, stage_needs& needs)
      : parameters<Op>(operands), sums(this->y.is_final ? pointer_to<float>(needs.scratch) : this->y.data) {
    require(!std::same_as<Op, ops::all_gather> || needs.most_tokens < 65536,
            "a gather takes steps of at most 65,535 tokens");
    if (this->y.is_final) needs.scratch_bytes = sizeof(float) * needs.most_tokens * this->y.token_stride;
  }
};

/// Ranks that are streams of one process exchange up to so many floats at a time.
inline constexpr int floats_a_round = 1 << 20;

/// Each has two inboxes for every rank.
inline std::size_t inbox_bytes(int ranks) { return sizeof(float) * 2 * ranks * floats_a_round; }

}  // namespace tgraph::gpu::detail
