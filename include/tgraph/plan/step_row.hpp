#pragma once

#include <tgraph/base/portability.hpp>

namespace tgraph::detail {

/// The cache is pages of this many positions, behind a table for each sequence.
inline constexpr int page_positions = 64;

/// The most sequences in one step. The rows of each are adjacent, and in order.
inline constexpr int most_segments = 1024;

/// A step of up to this many tokens is bound by memory, and a GPU runs it as it does one token.
inline constexpr int most_decode_tokens = 16;

/// `last_pick + n` stands for the token that the step before is still choosing as its sample `n`.
inline constexpr token last_pick = -(1 << 30);
TGRAPH_HOST_DEVICE constexpr bool is_pending(token id) { return id < last_pick / 2; }

/// One token of a step.
struct step_row {
  tgraph::token token;  ///< Or pending, or `~n` for `backend::embedding_rows[n]`.
  int sequence;
  int index;             ///< In the sequence: its cache cell, and how far it may attend.
  int positions[4];      ///< For rope, one for each axis.
  int earlier = 0;       ///< How many rows before it in this step are of its sequence.
  int later = 0;         ///< And how many after it.
  bool is_long = false;  ///< Its sequence takes LongRoPE's long factors.
};

}  // namespace tgraph::detail
