#pragma once

#include <tgraph/cuda/attention/decode_splits.cuh>
#include <tgraph/cuda/attention/decode_tiles.cuh>
#include <tgraph/cuda/attention/store.cuh>
#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/executor/step_kernel/producer.cuh>

namespace tgraph::gpu::detail {

/// Attention for one token, with heads of up to 256, whose cache comes through the ring. The keys and values of its own
/// step are not in the cache yet, so they join the result as one more term. It writes its own on the way.
template <class Record> struct ring_decoder {
  using record = Record;

  static TGRAPH_DEVICE void stream(const record& stage, producer& producer) {
    const attention_core& core = stage.core;
    const attention_span span = span_of(stage, producer);
    const int step = 1 << stage.plan.chunk_shift;
    for_each_share(stage, span, producer, [&](const attention_share& share) TGRAPH_INLINE {
      TGRAPH_ROLLED
      for (int first = 0; first < share.tiles; first += step) {
        const int count = lesser(step, share.tiles - first);
        producer.send({tile_of(core.keys, producer, share, first), tile_of(core.values, producer, share, first),
                       count * core.keys.tile_bytes, 2 * count},
                      lesser<int>(gridDim.x, span.splits * stage.plan.bundles * producer.tokens()));
      }
    });
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context, const attention_span& span,
                                const attention_share& share) {
    with_head_width(stage.core.keys.head_size,
                    [&]<int Width>() TGRAPH_INLINE { run_share<Width>(stage, context, span, share); });
  }

 private:
  static TGRAPH_DEVICE const byte* tile_of(const cache_view& cache, const grid_context auto& context,
                                           const attention_share& share, int tile) {
    return cache.tile(context.pages(), share.cached_head, (share.first_tile + tile) * tile_positions);
  }

  static TGRAPH_DEVICE __half* row_of(const record& stage, const consumer& context, int index) {
    return &at<__half>(context.shared, index * stage.plan.layout.row_bytes);
  }

  template <int Width>
  static TGRAPH_DEVICE void run_share(const record& stage, consumer& context, const attention_span& span,
                                      const attention_share& share) {
    context.forget();
    const bool is_last = share.split == span.splits - 1;
    read_heads<Width>(stage, context, share, is_last);
    context.sync();
    if (stage.core.keys.rotation > 1) rotate_heads(stage, context);
    context.mark();
    if (const int head = block_warps - 1 - context.warp; is_last && head < share.heads)
      add_own_term<Width>(stage, context, head);
    if (stage.core.keys.type == cache_type::f16) {
      attend<Width, cell_type::halves>(stage, context, span, share);
    } else {
      attend<Width, cell_type::codes>(stage, context, span, share);
    }
    context.sync();
    if (context.warp < share.heads) merge_terms<Width>(stage, context, span, share, is_last);
    const int is_value = context.warp - bundle_heads;
    if (is_last && is_value >> 1 == 0 && share.first_head == share.cached_head * stage.core.group) {
      const cache_view& cache = is_value != 0 ? stage.core.values : stage.core.keys;
      write_cell(cache, {cache, share.cached_head, context}, row_of(stage, context, context.warp), context.lane);
    }
    context.sync();
  }

  /// A warp for each query. The others take the fresh keys and values in turn.
  template <int Width>
  static TGRAPH_DEVICE void read_heads(const record& stage, consumer& context, const attention_share& share,
                                       bool is_last) {
    if (context.warp < share.heads)
      return read_head<Width>(stage.queries, share.first_head + context.warp, context,
                              row_of(stage, context, context.warp), stage.core.scale_for(context.row()) * log2_of_e);
    if (!is_last || context.warp < bundle_heads) return;
    if (context.warp == block_warps - 1 && context.lane < share.heads)
      at<float>(context.shared, stage.plan.layout.sink(context.lane)) =
          __ldg(stage.core.sinks.at(0, share.first_head + context.lane)) * log2_of_e;
    TGRAPH_ROLLED
    for (int index = context.warp - bundle_heads; index < 2 * fresh_tokens(stage, context);
         index += block_warps - bundle_heads) {
      __half* row = &at<__half>(context.shared, stage.plan.layout.fresh(index >> 1, index & 1));
      if ((index & 1) == 0) {
        read_head<Width>(stage.key.source, share.cached_head, context, row, 1, index >> 1);
      } else {
        read_head<Width>(stage.value.source, share.cached_head, context, row, 1, index >> 1);
      }
    }
  }

  static TGRAPH_DEVICE void rotate_heads(const record& stage, consumer& context) {
    context.forget();
    const attention_layout layout = stage.plan.layout;
    TGRAPH_ROLLED
    for (int index = context.warp - bundle_heads; index < 2 * fresh_tokens(stage, context); index += block_warps) {
      const int offset = index < 0 ? context.warp * layout.row_bytes : layout.fresh(index >> 1, index & 1);
      const cache_view& cache = index > 0 && (index & 1) != 0 ? stage.core.values : stage.core.keys;
      rotate_halves(&at<__half>(context.shared, offset), cache.head_size, cache.rotation, context.lane);
    }
    context.sync();
  }

  /// Calls `visit(run, first)` for this lane's runs of four values in a head.
  template <int Width>
  static TGRAPH_DEVICE void for_own_values(const record& stage, const grid_context auto& context,
                                           std::invocable<int, int> auto visit) {
    TGRAPH_UNROLL
    for (int start = 0; start < Width; start += 128)
      if (start + 4 * context.lane < stage.core.keys.head_size) visit(start / 128, start + 4 * context.lane);
  }

  template <int Width> static TGRAPH_DEVICE void add_own_term(const record& stage, consumer& context, int head) {
    const attention_layout layout = stage.plan.layout;
    const auto four = [&](int offset, int first) {
      return unpack_halves(at<uint2>(context.shared, offset + 2 * first));
    };
    softmax running{at<float>(context.shared, layout.sink(head)), 1};
    float4 sums[divide_up(Width, 128)] = {};
    TGRAPH_ROLLED
    for (int back = fresh_tokens(stage, context) - 1; back >= 0; --back) {
      float dot = 0;
      for_own_values<Width>(stage, context, [&](int /*run*/, int first) {
        dot += sum(four(head * layout.row_bytes, first) * four(layout.fresh(back, 0), first));
      });
      const float score = capped(warp_sum(dot), stage.core.softcap * log2_of_e);
      const float rescale = running.raise(score);
      const float weight = running.absorb(score);
      for_own_values<Width>(stage, context, [&](int run, int first) {
        sums[run] = sums[run] * rescale + four(layout.fresh(back, 1), first) * weight;
      });
    }
    if (context.lane == 0)
      at<float2>(context.shared, layout.statistics(attention_streams, head)) = {running.top, running.total};
    for_own_values<Width>(stage, context, [&](int run, int first) {
      at<float4>(context.shared, layout.sums(attention_streams, head) + 4 * first) = sums[run];
    });
  }

  template <int Width, cell_type Type>
  static TGRAPH_DEVICE void attend(const record& stage, consumer& context, const attention_span& span,
                                   const attention_share& share) {
    context.forget();
    const int stream = context.warp >> 1;
    const int shift = stage.plan.chunk_shift;
    if (stream < share.tiles) {
      const attention_layout layout = stage.plan.layout;
      const int bytes = stage.core.keys.tile_bytes;
      const byte* own_query =
          context.shared + lesser(context.lane >> 2, share.heads - 1) * layout.row_bytes + 4 * (context.lane & 3);
      const float cap = stage.core.softcap * log2_of_e;
      running_attention<Width, Type> state(stage.core.keys, context.warp & 1, context.lane);
      TGRAPH_ROLLED
      for (int tile = stream; tile < share.tiles; tile += attention_streams) {
        const int first = tile >> shift << shift;
        const byte* keys = context.acquire(tile >> shift) + (tile - first) * bytes;
        const int start = (share.first_tile + tile) * tile_positions;
        state.add(keys, keys + lesser(1 << shift, share.tiles - first) * bytes, own_query, span.first - start,
                  span.last - start, cap);
        context.release(tile >> shift);
      }
      state.save(context.shared, layout, stream, share.heads);
    }
    context.advance((share.tiles + (1 << shift) - 1) >> shift);
  }

  /// A warp for each head, and a lane for every four values.
  template <int Width>
  static TGRAPH_DEVICE void merge_terms(const record& stage, consumer& context, const attention_span& span,
                                        const attention_share& share, bool is_last) {
    const attention_layout layout = stage.plan.layout;
    const auto exists = [&](int term) { return term < attention_streams ? term < share.tiles : is_last; };
    float2 statistics[attention_terms];
    softmax all;
    TGRAPH_UNROLL
    for (int i = 0; i < attention_terms; ++i) {
      statistics[i] = exists(i) ? at<float2>(context.shared, layout.statistics(i, context.warp)) : float2{no_score, 0};
      all.top = fmaxf(all.top, statistics[i].x);
    }
    float factors[attention_terms];
    TGRAPH_UNROLL
    for (int i = 0; i < attention_terms; ++i) factors[i] = all.absorb({statistics[i].x, statistics[i].y});

    float4 results[divide_up(Width, 128)] = {};
    for_own_values<Width>(stage, context, [&](int run, int first) {
      TGRAPH_UNROLL
      for (int i = 0; i < attention_terms; ++i)
        results[run] =
            results[run] +
            (exists(i) ? at<float4>(context.shared, layout.sums(i, context.warp) + 4 * first) : float4{}) * factors[i];
    });
    if (stage.core.values.rotation > 1) {
      TGRAPH_UNROLL
      for (float4& each : results) each = rotated(each, stage.core.values.rotation, context.lane);
    }
    for_own_values<Width>(stage, context, [&](int run, int first) {
      const float4 result = results[run] * reciprocal(all.total);
      const int index = (share.first_head + context.warp) * stage.core.keys.head_size + first;
      if (span.splits == 1) return context.write(stage.core.y, index, result);
      float* partial = partial_of(stage, context, span, index >> 3, share.split);
      const float logarithm = all.top + __log2f(all.total);
      context.publish(partial + (first & 4), result);
      if ((first & 4) == 0) context.publish(partial + 8, float4{logarithm, logarithm, logarithm, logarithm});
    });
  }
};

}  // namespace tgraph::gpu::detail
