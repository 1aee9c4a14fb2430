#pragma once

#include <tgraph/cuda/step_kernel/protocol.cuh>

namespace tgraph::gpu::detail {

/// A run of one sequence's tokens in a step.
struct token_run {
  int sequence;
  int token;    ///< Its first, in the step.
  int index;    ///< And in the sequence.
  int earlier;  ///< How many of the sequence's tokens in the step come before it.
  int count;

  TGRAPH_DEVICE void skip(int tokens) {
    token += tokens;
    index += tokens;
    earlier += tokens;
    count -= tokens;
  }
};

/// The tokens of a short step's sequence number `segment`, of which there are none if it has fewer sequences. Past
/// `most_decode_tokens`, every row is a sequence. A whole warp calls it.
TGRAPH_DEVICE token_run short_segment(const block_role& role, int segment) {
  if (segment >= role.tokens()) return {};
  if (role.tokens() > most_decode_tokens) {
    const step_row& row = role.arguments.step.rows[segment];
    return {__ldcg(&row.sequence), segment, __ldcg(&row.index), 0, 1};
  }
  const word starts = __ballot_sync(all_lanes, role.lane < role.tokens() && control().rows[role.lane].earlier == 0);
  if (segment >= __popc(starts)) return {};
  const int token = __popc(__ballot_sync(all_lanes, __popc(starts << (31 - role.lane)) <= segment));
  const step_row& row = control().rows[token];
  return {row.sequence, token, row.index, 0, row.later + 1};
}

}  // namespace tgraph::gpu::detail
