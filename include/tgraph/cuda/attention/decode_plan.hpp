#pragma once

#include <tgraph/cuda/executor/step_kernel/layout.hpp>
#include <tgraph/plan/stages/attention.hpp>

// How one token's attention is cut up. A bundle is up to eight query heads that share a cached head. Each bundle's
// positions are split over blocks, and within a block over streams of tiles.
namespace tgraph::gpu::detail {

inline constexpr int bundle_heads = 8;
inline constexpr int attention_streams = block_warps / 2;  ///< Two warps share a stream, with half the values each.
inline constexpr int most_splits = 32;

/// A context this short stays on one block, which saves the combining step.
inline constexpr int most_unsplit_tiles = 16;

/// What a split leaves for every eight outputs: those, normalised, and four copies of the log of its weights' sum.
inline constexpr int partial_floats = 12;

/// The terms of a block's softmax: its streams, and then one for the sink and the step's own tokens.
inline constexpr int attention_terms = attention_streams + 1;

/// Bytes into shared memory. The queries come first.
struct attention_layout {
  int row_bytes;  ///< Of a query, a key or a value as halves, with padding that spreads queries over the banks.
  int heads;      ///< The most in a bundle.

  /// The keys and values of the step's earlier tokens come last, so that one token leaves that room to the ring.
  TGRAPH_HOST_DEVICE int fresh(int back, int is_value) const {
    return (back == 0 ? bundle_heads * row_bytes : sums(0, heads) + 2 * (back - 1) * row_bytes) + is_value * row_bytes;
  }
  TGRAPH_HOST_DEVICE int statistics(int term, int head) const {
    return (bundle_heads + 2) * row_bytes + (head * (attention_terms + 1) + term) * 8;
  }
  TGRAPH_HOST_DEVICE int sink(int head) const { return statistics(attention_terms, head); }
  TGRAPH_HOST_DEVICE int sums(int term, int head) const {
    return statistics(0, bundle_heads) + (head * attention_terms + term) * (2 * row_bytes - 16);
  }
};

/// The same for wide heads: a round's scores, the sinks, and rows of queries and then of fresh keys and values.
struct wide_round_layout {
  static constexpr int tiles = 8;  ///< From the cache. The step's own tokens are one more.

  int row_bytes;

  static TGRAPH_HOST_DEVICE int scores(int tile, int lane) { return 16 * (32 * tile + lane); }
  static TGRAPH_HOST_DEVICE int sink(int head) { return scores(tiles + 1, 0) + 4 * head; }
  TGRAPH_HOST_DEVICE int row(int index) const { return sink(bundle_heads) + index * row_bytes; }
};

struct attention_plan {
  attention_layout layout;
  int bundles_a_head;
  int bundles;
  int chunk_shift;
  int multiprocessors;

  float* partials;

  attention_plan(const attention_core& core, stage_needs& needs)
      : layout(fitting_layout(core, needs.gpu.shared_bytes)),
        bundles_a_head(divide_up(core.group, layout.heads)),
        bundles(core.keys.heads * bundles_a_head),
        chunk_shift(core.is_wide ? 0 : lesser(2, chunk_shift_for(2 * core.keys.tile_bytes))),  // Within a page.
        multiprocessors(needs.gpu.multiprocessors),
        partials(pointer_to<float>(needs.scratch)) {
    if (core.sees_ahead) return;
    needs.share_memory([&](int tokens) {
      const int rows = bundle_heads + (core.is_latent ? 1 : 2) * tokens;
      return core.is_wide ? wide_round_layout{layout.row_bytes}.row(rows) : layout.fresh(tokens, 0);
    });
    needs.needs_step_kernel = true;
    const std::size_t pieces = core.keys.heads * core.group * core.value_size / 8;
    needs.scratch_bytes = multiprocessors / bundles * pieces * partial_floats * sizeof(float);
  }

  /// The largest bundles that leave room for a ring in any short step. A GPU with little shared memory needs smaller
  /// ones for wide heads.
  static attention_layout fitting_layout(const attention_core& core, int most_shared_bytes) {
    constexpr int most_record_bytes = 2048;
    const int room = most_shared_bytes - step_kernel_needs{0, most_record_bytes}.least_bytes();
    attention_layout layout{2 * round_up(core.keys.head_size, 16) + 16, lesser(core.group, bundle_heads)};
    while (!core.is_wide && layout.heads > 1 && layout.fresh(most_decode_tokens, 0) > room) --layout.heads;
    layout.heads = divide_up(core.group, divide_up(core.group, layout.heads));
    return layout;
  }

  TGRAPH_HOST_DEVICE int splits_allowed(int blocks) const {
    return greater(1, lesser(most_splits, small_quotient(blocks, bundles)));
  }
  int blocks(int tokens) const { return bundles * splits_allowed(multiprocessors / tokens); }
};

/// The cached positions that a token sees, and how they are split.
struct attention_span {
  int first;
  int last;  ///< Below `first` if there are none.
  int first_tile;
  int tiles;
  int tiles_a_split;
  int splits = 1;
  int splits_allowed = 1;

  TGRAPH_HOST_DEVICE attention_span(const attention_plan& plan, int first_position, int last_position, int blocks)
      : first(first_position),
        last(last_position),
        first_tile(first >> 4 >> plan.chunk_shift << plan.chunk_shift),
        tiles(last < first ? 0 : (last >> 4) + 1 - first_tile),
        tiles_a_split(tiles) {
    if (tiles <= most_unsplit_tiles) return;
    splits_allowed = plan.splits_allowed(blocks);
    tiles_a_split = (small_quotient((tiles - 1) >> plan.chunk_shift, splits_allowed) + 1) << plan.chunk_shift;
    splits = small_quotient(tiles - 1, tiles_a_split) + 1;
  }
};

/// One block's task.
struct attention_share {
  int split;
  int bundle;
  int cached_head;
  int first_head;
  int heads;
  int first_tile;
  int tiles;

  TGRAPH_HOST_DEVICE attention_share(const attention_plan& plan, const attention_span& span, int group, int task)
      : split(span.splits == 1 ? 0 : small_quotient(task, plan.bundles)) {
    bundle = task - split * plan.bundles;
    cached_head = plan.bundles_a_head == 1 ? bundle : small_quotient(bundle, plan.bundles_a_head);
    const int skipped = (bundle - cached_head * plan.bundles_a_head) * plan.layout.heads;
    first_head = cached_head * group + skipped;
    heads = lesser(plan.layout.heads, group - skipped);
    first_tile = span.first_tile + split * span.tiles_a_split;
    tiles = lesser(span.tiles_a_split, span.tiles - split * span.tiles_a_split);
  }
};

}  // namespace tgraph::gpu::detail
