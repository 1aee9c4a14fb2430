#pragma once

#include <tgraph/cuda/attention_tiles.cuh>

namespace tgraph::gpu::detail {

/// Attention for one token, split over the blocks. With `StoresOwn`, the token's own key and value are not in the
/// cache yet: they are written on the way, and join the result as one more term.
template <operation Op, bool StoresOwn> struct token_attention {
  struct record : parameters<Op> {
    attention_plan plan;
    record(operand_cursor& operands, stage_needs& needs) : parameters<Op>(operands), plan(this->core, needs) {
      require(this->core.sinks.token_stride == 0, "attention's sinks must be weights");
    }
  };

  static int blocks(const record& stage, int tokens) { return stage.plan.blocks(tokens); }

  static TGRAPH_DEVICE void stream(const record& stage, auto& producer) {
    const attention_core& core = stage.core;
    const attention_span span = span_of(stage, producer);
    const int step = 1 << stage.plan.chunk_shift;
    for_each_share(stage, span, producer, [&](const attention_share& share) {
      TGRAPH_ROLLED
      for (int first = 0; first < share.tiles; first += step) {
        const int count = lesser(step, share.tiles - first);
        producer.send({tile_of(core.keys, producer, share, first), tile_of(core.values, producer, share, first), count * core.keys.tile_bytes, 2 * count},
                      span.splits * stage.plan.bundles);
      }
    });
  }

  template <class Context> static TGRAPH_DEVICE void run(const record& stage, Context& context) {
    const attention_span span = span_of(stage, context);
    const int pieces_a_head = stage.queries.shape.columns / 8;
    for_each_share(stage, span, context, [&](const attention_share& share) {
      const bool is_last = share.split == span.splits - 1;
      float sink = -INFINITY;
      if (is_last && context.warp < share.heads) peek(sink, stage.core.sinks.at(0, share.first_head + context.warp));
      context.mark(2);
      read_heads(stage, context, share, is_last);
      context.mark(3);
      context.sync();
      context.mark();
      if (stage.core.keys.head_size <= 128) {  // The sums of wider heads spill from the registers.
        attend<4>(stage, context, span, share);
      } else {
        attend<largest_head / 32>(stage, context, span, share);
      }
      context.mark(4);
      context.sync();
      if (context.warp < share.heads) merge_streams(stage, context, span, share, is_last, sink * log2_of_e);
      context.mark(5);
      context.sync();
      if constexpr (!Context::is_persistent) {
        if (span.splits > 1 && context.is_last_block(context.token * stage.plan.bundles + share.bundle, span.splits))
          merge_splits(stage, context, span.splits, share.first_head * pieces_a_head + context.warp, (share.first_head + share.heads) * pieces_a_head, block_warps);
      }
    });
    if (Context::is_persistent && span.splits > 1)
      merge_splits(stage, context, span.splits, context.warp * context.blocks + context.block, pieces_a_head * stage.queries.shape.rows, block_warps * context.blocks);
  }

 private:
  /// A warp for every piece of eight outputs, and a lane for each split.
  static TGRAPH_DEVICE void merge_splits(const record& stage, auto& context, int splits, int first_piece, int pieces, int stride) {
    const bool has_split = context.lane < splits;
    TGRAPH_ROLLED
    for (int piece = first_piece; piece < pieces; piece += stride) {
      float* partial = partial_of(stage, context, piece, context.lane);
      auto x = read<float4, 3>(context, [&](int i) { return load_source{partial + 4 * i, has_split, false}; });
      const float logarithm = has_split ? x[2].x : no_score;
      const float weight = exp2f(logarithm - warp_max(logarithm));

      // Each exchange halves what a lane still sums, until lanes 4i to 4i + 3 share output i.
      const auto fold = [&](float low, float high, int bit) {
        const bool keeps_high = (context.lane & bit) != 0;
        return (keeps_high ? high : low) + exchange(keeps_high ? low : high, bit);
      };
      const float4 low = x[0] * weight;
      const float4 high = x[1] * weight;
      const float4 four{fold(low.x, high.x, 16), fold(low.y, high.y, 16), fold(low.z, high.z, 16), fold(low.w, high.w, 16)};
      const float one = warp_sum<1, 2>(fold(fold(four.x, four.z, 8), fold(four.y, four.w, 8), 4));
      const float result = __fdividef(one, warp_sum(weight));
      if (context.lane % 4 == 0) context.write(stage.core.y, 8 * piece + context.lane / 4, result);
      if (has_split) context.retire(partial, partial_floats);
    }
  }

 static TGRAPH_DEVICE attention_span span_of(const record& stage, const auto& context) {
    const int index = context.row().index;
    return {stage.plan, stage.core.first_visible(index), index - StoresOwn, context.blocks};
  }

  /// The last blocks go first, as they have the fewest rows of the stages around this one.
  static TGRAPH_DEVICE void for_each_share(const record& stage, const attention_span& span, const auto& context, auto visit) {
    TGRAPH_ROLLED
    for (int task = context.blocks - 1 - context.block; task < span.splits * stage.plan.bundles; task += context.blocks)
      visit(attention_share(stage.plan, span, stage.core.group, task));
  }

  static TGRAPH_DEVICE const byte* tile_of(const cache_view& cache, const auto& context, const attention_share& share, int tile) {
    return cache.tile(context.row().sequence, context.pages(), share.cached_head, (share.first_tile + tile) * tile_positions);
  }

  static TGRAPH_DEVICE float* partial_of(const record& stage, const auto& context, int piece, int split) {
    const int pieces = stage.queries.shape.columns / 8 * stage.queries.shape.rows;
    return stage.plan.partials + ((context.token * pieces + piece) * stage.plan.splits_allowed(context.blocks) + split) * partial_floats;
  }

  /// A warp for each query, and one each for the token's key and value.
  static TGRAPH_DEVICE void read_heads(const record& stage, auto& context, const attention_share& share, bool is_last) {
    const int size = stage.core.keys.head_size;
    __half* row = &at<__half>(context.shared, context.warp * stage.plan.layout.row_bytes);
    if (context.warp < share.heads) {
      const float scale = stage.core.scale * log2_of_e;
      if (context.lane < 8) row[size + context.lane] = __half{};  // A head of 16n + 8 values is read as 16n + 16.
      read_head(stage.queries, share.first_head + context.warp, context,
                [&](int element, float value) { row[element] = __float2half_rn(clamp_to_half(value * scale)); });
    }
    if constexpr (StoresOwn) {
      const bool writes = share.first_head == share.cached_head * stage.core.group;
      const auto keep = [&](int element, __half value) { row[element] = value; };
      if (is_last && context.warp == bundle_heads) store_head(stage.key, share.cached_head, writes, context, keep);
      if (is_last && context.warp == bundle_heads + 1) store_head(stage.value, share.cached_head, writes, context, keep);
    }
  }

  template <int MostGroups>
  static TGRAPH_DEVICE void attend(const record& stage, auto& context, const attention_span& span, const attention_share& share) {
    const int stream = context.warp / 2;
    const int shift = stage.plan.chunk_shift;
    if (stream < share.tiles) {
      const attention_layout layout = stage.plan.layout;
      const int bytes = stage.core.keys.tile_bytes;
      const byte* own_query = context.shared + lesser(context.lane >> 2, share.heads - 1) * layout.row_bytes + 4 * (context.lane & 3);
      const float cap = stage.core.softcap * log2_of_e;
      running_attention<MostGroups> state(bytes, context.warp % 2, context.lane);
      TGRAPH_ROLLED
      for (int tile = stream; tile < share.tiles; tile += attention_streams) {
        const int first = tile >> shift << shift;
        const byte* keys = context.acquire(tile >> shift) + (tile - first) * bytes;
        const byte* values = keys + lesser(1 << shift, share.tiles - first) * bytes;
        const int start = (share.first_tile + tile) * tile_positions;
        state.add(keys, values, own_query, span.first - start, span.last - start, cap);
        context.release(tile >> shift);
      }
      state.save(context.shared, layout, stream, share.heads);
    }
    context.advance((share.tiles + (1 << shift) - 1) >> shift);
  }

  /// A warp for each head, and a lane for every four values. The last split adds the sink and the token itself.
  static TGRAPH_DEVICE void merge_streams(const record& stage, auto& context, const attention_span& span, const attention_share& share, bool is_last, float sink) {
    const attention_layout layout = stage.plan.layout;
    const byte* shared = context.shared;
    const int size = stage.core.keys.head_size;
    const int head = share.first_head + context.warp;
    const int streams = lesser(share.tiles, attention_streams);

    float own = -INFINITY;
    if (StoresOwn && is_last) {
      float dot = 0;
      for (int first = 4 * context.lane; first < size; first += 128)
        dot += sum(unpack_halves(at<uint2>(shared, context.warp * layout.row_bytes + 2 * first)) * unpack_halves(at<uint2>(shared, layout.fresh(0) + 2 * first)));
      own = capped(warp_sum(dot), stage.core.softcap * log2_of_e);
    }
    float2 statistics[attention_streams];
    float top = fmaxf(own, sink);
    TGRAPH_UNROLL
    for (int i = 0; i < attention_streams; ++i) {
      statistics[i] = i < streams ? at<float2>(shared, layout.statistics(i, context.warp)) : float2{no_score, 0};
      top = fmaxf(top, statistics[i].x);
    }
    own = exp2f(own - top);
    float total = own + exp2f(sink - top);
    TGRAPH_UNROLL
    for (float2& each : statistics) total = fmaf(each.x = exp2f(each.x - top), each.y, total);

    TGRAPH_ROLLED
    for (int first = 4 * context.lane; first < size; first += 128) {
      float4 result = StoresOwn && is_last ? unpack_halves(at<uint2>(shared, layout.fresh(1) + 2 * first)) * own : float4{};
      TGRAPH_UNROLL
      for (int i = 0; i < attention_streams; ++i)
        if (i < streams) result = result + at<float4>(shared, layout.sums(i, context.warp) + 4 * first) * statistics[i].x;
      result = result * __fdividef(1, total);
      if (span.splits == 1) {
        context.write(stage.core.y, head * size + first, result);
      } else {
        float* partial = partial_of(stage, context, (head * size + first) / 8, share.split);
        const float logarithm = top + __log2f(total);
        context.publish(partial + (first & 4), result);
        if ((first & 4) == 0) context.publish(partial + 8, float4{logarithm, logarithm, logarithm, logarithm});
      }
    }
  }
};

template <class Element, class... Step>
struct body<ops::attention<Element, Step...>> : token_attention<ops::attention<Element, Step...>, false> {
  static constexpr bool needs_kernel_boundary = true;  // Another stage writes its cache.
};

template <class Attention, class KeyStore, class ValueStore>
struct body<ops::self_attention<Attention, KeyStore, ValueStore>>
    : token_attention<ops::self_attention<Attention, KeyStore, ValueStore>, true> {};

}  // namespace tgraph::gpu::detail
