#pragma once

#include <tgraph/cuda/executor/step_kernel/protocol.cuh>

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

/// A bit for each token that starts a sequence's run.
TGRAPH_DEVICE word segment_starts(const block_role& role) {
  return __ballot_sync(all_lanes, role.lane < role.tokens() && control().rows[role.lane].earlier == 0);
}

/// A short step's sequences. Past `most_decode_tokens`, every row is one. A whole warp calls it.
TGRAPH_DEVICE int count_short_segments(const block_role& role) {
  return role.tokens() > most_decode_tokens ? role.tokens() : __popc(segment_starts(role));
}

/// The tokens of one of them.
TGRAPH_DEVICE token_run short_segment(const block_role& role, int segment) {
  if (role.tokens() > most_decode_tokens) {
    const step_row& row = role.arguments.step.rows[segment];
    return {uniform(__ldcg(&row.sequence)), segment, uniform(__ldcg(&row.index)), 0, 1};
  }
  const word starts = segment_starts(role);
  const int token = __popc(__ballot_sync(all_lanes, __popc(starts << (31 - role.lane)) <= segment));
  const step_row& row = control().rows[token];
  return {row.sequence, token, row.index, 0, uniform(row.later) + 1};
}

}  // namespace tgraph::gpu::detail
