#pragma once

#include <tgraph/cuda/matmul/projection_record.hpp>

namespace tgraph::gpu::detail {

/// For a projection of 2 to 16 tokens: bytes into the stage's shared memory.
struct small_batch_layout {
  static constexpr int group_tokens = 8;
  static constexpr int group_bytes = 2 * group_tokens * formats::tile_columns;  ///< One tile of inputs, as halves.
  /// One tile of every token, in the stage's scratch, with 16 bytes of statistics for each.
  static constexpr int scratch_bytes_a_tile = most_decode_tokens * (group_bytes / group_tokens + 16);
  static constexpr int pair_bytes = 128;  ///< A warp's part of 16 rows of two tokens.
  static constexpr int first_partial = 2 * sizeof(float) * block_warps * most_decode_tokens;

  int tokens;

  /// What undoes the scaling of a token's halves, and its sum of squares.
  static TGRAPH_HOST_DEVICE constexpr int factor(int warp, int token) {
    return 4 * (warp * most_decode_tokens + token);
  }
  static TGRAPH_HOST_DEVICE constexpr int squares(int warp, int token) {
    return factor(block_warps, 0) + 4 * (token * block_warps + warp);
  }

  TGRAPH_HOST_DEVICE bool has_later_group() const { return tokens > group_tokens; }
  /// Room for at least two units of two matrices. More saves barriers, but the ring needs it more.
  TGRAPH_HOST_DEVICE int all_partial_bytes() const { return has_later_group() ? 65536 : 32768; }
  TGRAPH_HOST_DEVICE int pairs() const { return (tokens + 1) >> 1; }
  TGRAPH_HOST_DEVICE int partial_bytes() const { return pairs() * pair_bytes; }
  TGRAPH_HOST_DEVICE int partials(int index) const { return first_partial + index * partial_bytes(); }
  /// Where rows g and g + 8 of two tokens are in a warp's partials. The xor spreads the pairs over the banks.
  static TGRAPH_HOST_DEVICE int in_partials(int pair, int g) { return pair * pair_bytes + (g ^ (pair & 3) * 2) * 16; }

  /// The second group of tokens, as in `small_batch_inputs`.
  TGRAPH_HOST_DEVICE int later_halves(int warp) const {
    return first_partial + all_partial_bytes() + warp * group_bytes;
  }
  TGRAPH_HOST_DEVICE int units_at_once(const projection_core& stage) const {
    return small_quotient(all_partial_bytes(), stage.most_matrices * stage.layout.sharing_warps() * partial_bytes());
  }
  int bytes() const { return later_halves(has_later_group() ? block_warps : 0); }
};

}  // namespace tgraph::gpu::detail
