#pragma once

#include <tgraph/cuda/attention/decode_plan.hpp>
#include <tgraph/cuda/attention/scores.cuh>
#include <tgraph/cuda/executor/step_kernel/context.cuh>

// How the blocks of a short step share one token's attention, and merge their results.
namespace tgraph::gpu::detail {

/// How many of the step's tokens this one sees, itself included.
TGRAPH_DEVICE int fresh_tokens(const auto& stage, const grid_context auto& context) {
  return lesser(context.row().earlier + 1, stage.core.window > 0 ? stage.core.window : most_decode_tokens);
}

TGRAPH_DEVICE attention_span span_of(const auto& stage, const grid_context auto& context) {
  const int index = context.row().index;
  return {stage.plan, stage.core.first_visible(index), index - 1 - context.row().earlier, context.blocks};
}

/// The last blocks go first, as they have the fewest rows of the stages around this one.
TGRAPH_DEVICE void for_each_share(const auto& stage, const attention_span& span, const grid_context auto& context,
                                  auto visit) {
  TGRAPH_ROLLED
  for (int task = context.blocks - 1 - context.block; task < span.splits * stage.plan.bundles; task += context.blocks)
    visit(attention_share(stage.plan, span, stage.core.group, task));
}

TGRAPH_DEVICE float* partial_of(const auto& stage, const grid_context auto& context, const attention_span& span,
                                int piece, int split) {
  const int pieces = stage.core.value_size / 8 * stage.queries.shape.rows;
  return stage.plan.partials + ((context.token * pieces + piece) * span.splits_allowed + split) * partial_floats;
}

/// A warp for every piece of eight outputs, and a lane for each split.
TGRAPH_DEVICE void merge_splits(const auto& stage, consumer& context, const attention_span& span, int first_piece,
                                int pieces, int stride) {
  const bool has_split = context.lane < span.splits;
  TGRAPH_ROLLED
  for (int piece = first_piece; piece < pieces; piece += stride) {
    float* partial = partial_of(stage, context, span, piece, context.lane);
    auto x = read<float4, 3>(context, [&](int i) { return load_source{partial + 4 * i, has_split, false}; });
    const float logarithm = has_split ? x[2].x : no_score;
    const float weight = softmax{warp_max(logarithm)}.absorb(logarithm);

    // In the end lanes 4i to 4i + 3 share output i.
    const float4 low = x[0] * weight;
    const float4 high = x[1] * weight;
    const float4 four{fold(low.x, high.x, 16), fold(low.y, high.y, 16), fold(low.z, high.z, 16),
                      fold(low.w, high.w, 16)};
    const float one = warp_sum<1, 2>(fold(fold(four.x, four.z, 8), fold(four.y, four.w, 8), 4));
    const float result = one * reciprocal(warp_sum(weight));
    if (context.lane % 4 == 0) context.write(stage.core.y, 8 * piece + context.lane / 4, result);
    if (has_split) context.retire(partial, partial_floats);
  }
}

template <class Decoder>
TGRAPH_DEVICE void run_splits(const auto& stage, consumer& context, const attention_span& span) {
  const int pieces_a_head = stage.core.value_size / 8;
  for_each_share(stage, span, context,
                 [&](const attention_share& share) TGRAPH_INLINE { Decoder::run(stage, context, span, share); });
  if (span.splits == 1) return;

  // Where blocks can poll they share the merging. Otherwise it falls to each bundle's last block.
  int first = context.warp * context.blocks + context.block;
  int end = pieces_a_head * stage.queries.shape.rows;
  int stride = block_warps * context.blocks;
  if (!context.is_persistent()) {
    context.sync();  // Every warp's partial results count as written once the block has arrived.
    const attention_share share(stage.plan, span, stage.core.group, context.blocks - 1 - context.block);
    if (share.split >= span.splits ||
        !context.is_last_block(context.token * stage.plan.bundles + share.bundle, span.splits))
      return;
    first = share.first_head * pieces_a_head + context.warp;
    end = (share.first_head + share.heads) * pieces_a_head;
    stride = block_warps;
  }
  merge_splits(stage, context, span, first, end, stride);
}

}  // namespace tgraph::gpu::detail
