#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/decode_splits.cuh>
#include <tgraph/cuda/attention/head_steps.cuh>
#include <tgraph/cuda/executor/step_kernel/producer.cuh>

namespace tgraph::gpu::detail {

/// Reads the rows of a step's own tokens as `tile_reader` does a tile.
struct fresh_reader {
  int stride;
  int count;
  int lane;

  template <bool Transposed> TGRAPH_DEVICE uint4 fragment(const byte* rows, int group) const {
    const int late = Transposed ? lane >> 4 : lane >> 3 & 1;
    const int high = Transposed ? lane >> 3 & 1 : lane >> 4;
    return load_matrices<Transposed>(rows + lesser(8 * late + (lane & 7), count - 1) * stride + 32 * group + 16 * high);
  }
};

/// One warp's running softmax with 32 of the values. The products' eight columns are the bundle's heads, and lane
/// (g, t) holds heads 2t and 2t + 1. All warps of a block see the same scores, so they agree on the weights.
struct wide_sums {
  softmax heads[2];  ///< Their totals are still to be summed over g.
  float sums[2][4] = {};

  /// A tile's scores, as an accumulator holds them.
  static TGRAPH_DEVICE float4 scores_of(const attention_core& core, const auto& reader, const byte* keys,
                                        const byte* own_query, position_range visible) {
    float scores[2][4] = {};
#pragma unroll 3
    for (int pair = 0; pair < core.keys.head_size >> 5; ++pair) {
      const uint4 query = load_matrices(own_query + 64 * pair);
      multiply_add(scores[0], reader.template fragment<false>(keys, 2 * pair), query.x, query.y);
      multiply_add(scores[1], reader.template fragment<false>(keys, 2 * pair + 1), query.z, query.w);
    }
    const auto one = [&](int i) {
      const float score = capped(scores[0][i] + scores[1][i], core.softcap * log2_of_e);
      return visible.has((reader.lane >> 2) + 8 * (i / 2)) ? score : -INFINITY;
    };
    return {one(0), one(1), one(2), one(3)};
  }

  TGRAPH_DEVICE void raise(float2 highest) {
    const float rescale[] = {heads[0].raise(highest.x), heads[1].raise(highest.y)};
    TGRAPH_UNROLL
    for (int i = 0; i < 8; ++i) sums[i / 4][i % 4] *= rescale[i % 2];
  }

  /// Wide heads are a multiple of 32, so a warp has one whole rotation.
  TGRAPH_DEVICE void rotate_back(int own, int lane) {
    const float4 x =
        rotated<4>({sums[0][own], sums[0][own + 2], sums[1][own], sums[1][own + 2]}, widest_value_rotation, lane);
    sums[0][own] = x.x;
    sums[0][own + 2] = x.y;
    sums[1][own] = x.z;
    sums[1][own + 2] = x.w;
  }

  /// A tile's weights, as a right operand.
  TGRAPH_DEVICE uint2 weigh(float4 scores) {
    return {transpose_matrix(pack_halves(heads[0].absorb(scores.x), heads[1].absorb(scores.y))),
            transpose_matrix(pack_halves(heads[0].absorb(scores.z), heads[1].absorb(scores.w)))};
  }

  /// Cells that are not visible may hold anything, and a weight of zero would not hide a NaN.
  TGRAPH_DEVICE void add(float4 scores, const auto& reader, const byte* values, int first_group,
                         position_range visible) {
    const auto keep = [&](int position) {
      return (visible.has(position) ? 0xffffU : 0) | (visible.has(position + 1) ? 0xffff0000U : 0);
    };
    const word keep_early = keep(2 * (reader.lane & 3));
    const word keep_late = keep(2 * (reader.lane & 3) + 8);
    const auto [early, late] = weigh(scores);
    TGRAPH_UNROLL
    for (int i = 0; i < 2; ++i) {
      const uint4 v = reader.template fragment<true>(values, first_group + i);
      multiply_add(sums[i], {v.x & keep_early, v.y & keep_early, v.z & keep_late, v.w & keep_late}, early, late);
    }
  }
};

/// Attention for one token, with wide heads or latent rows. The cache comes through the ring in rounds of tiles. Warps
/// first divide the tiles to make the scores, and then the values to sum them. The step's own keys and values are one
/// more tile.
template <class Record, forms::cache_form Form> struct wide_decoder {
  static TGRAPH_DEVICE void stream(const Record& stage, producer& producer) {
    const attention_core& core = stage.core;
    const attention_span span = span_of(stage, producer);
    const int round = tiles_a_round(stage, producer);
    for_each_share(stage, span, producer, [&](const attention_share& share) TGRAPH_INLINE {
      TGRAPH_ROLLED
      for (int first = 0; first < share.tiles; first += round) {
        const int count = lesser(round, share.tiles - first);
        TGRAPH_ROLLED
        for (int i = 0; i < stores * count; ++i) {
          const bool is_value = i >= count;
          const cache_view& cache = is_value ? core.values : core.keys;
          const int position = (share.first_tile + first + (is_value ? i - count : i)) * tile_positions;
          producer.send({cache.tile(producer.pages(), share.cached_head, position), nullptr, cache.tile_bytes,
                         is_value || Form::is_latent ? block_warps : 1},
                        lesser<int>(gridDim.x, span.splits * stage.plan.bundles * producer.tokens()));
        }
      }
    });
  }

  static TGRAPH_DEVICE void run(const Record& stage, consumer& context, const attention_span& span,
                                const attention_share& share) {
    context.forget();
    const int fresh = share.split == span.splits - 1 ? fresh_tokens(stage, context) : 0;
    read_heads(stage, context, share, fresh);
    context.sync();
    if (stage.core.keys.rotation > 1) rotate_heads(stage, context, fresh);
    context.mark();
    if (const int is_value = context.warp - bundle_heads;
        fresh > 0 && is_value >= 0 && is_value < stores && share.first_head == share.cached_head * stage.core.group) {
      const cache_view& cache = is_value != 0 ? stage.core.values : stage.core.keys;
      write_cell<Form::most_size>(cache, {cache, share.cached_head, context}, row_of(stage, context, context.warp),
                                  context.lane);
    }
    if (stage.core.keys.type == cache_type::f16) {
      attend<cell_type::halves>(stage, context, span, share, fresh);
    } else {
      attend<cell_type::codes>(stage, context, span, share, fresh);
    }
  }

 private:
  static constexpr int stores = Form::is_latent ? 1 : 2;

  /// Latent rows stay in the ring from the scores to the sums, so a round of them must fit there.
  static TGRAPH_DEVICE int tiles_a_round(const Record& stage, const block_role& role) {
    if (!Form::is_latent) return wide_round_layout::tiles;
    const ring_settings& ring = role.arguments.layout.ring;
    return lesser(wide_round_layout::tiles,
                  small_quotient(ring.end - ring.begin, ring_cursor::room_for(stage.core.keys.tile_bytes)) - 1);
  }

  static TGRAPH_DEVICE __half* row_of(const Record& stage, const consumer& context, int index) {
    return &at<__half>(context.shared, wide_round_layout{stage.plan.layout.row_bytes}.row(index));
  }

  /// A warp for each query. The others take the fresh keys and values in turn.
  static TGRAPH_DEVICE void read_heads(const Record& stage, consumer& context, const attention_share& share,
                                       int fresh) {
    if (context.warp < share.heads)
      return read_head<Form::most_size>(stage.queries, share.first_head + context.warp, context,
                                        row_of(stage, context, context.warp),
                                        stage.core.scale_for(context.row()) * log2_of_e);
    if (context.warp < bundle_heads || fresh == 0) return;
    if (context.warp == block_warps - 1 && context.lane < share.heads)
      at<float>(context.shared, wide_round_layout::sink(context.lane)) =
          __ldg(stage.core.sinks.at(0, share.first_head + context.lane)) * log2_of_e;
    TGRAPH_ROLLED
    for (int index = context.warp - bundle_heads; index < stores * fresh; index += block_warps - bundle_heads) {
      context.forget();
      __half* row = row_of(stage, context, bundle_heads + index);
      if (index % stores == 0) {
        read_head<Form::most_size>(stage.key.source, share.cached_head, context, row, 1, index / stores);
      } else if constexpr (!Form::is_latent) {
        read_head<Form::most_size>(stage.value.source, share.cached_head, context, row, 1, index / stores);
      }
    }
  }

  static TGRAPH_DEVICE void rotate_heads(const Record& stage, consumer& context, int fresh) {
    TGRAPH_ROLLED
    for (int row = context.warp; row < bundle_heads + stores * fresh; row += block_warps) {
      const cache_view& cache = row > bundle_heads && row % stores != 0 ? stage.core.values : stage.core.keys;
      rotate_halves(row_of(stage, context, row), cache.head_size, cache.rotation, context.lane);
    }
    context.sync();
  }

  template <cell_type Type>
  static TGRAPH_DEVICE void attend(const Record& stage, consumer& context, const attention_span& span,
                                   const attention_share& share, int fresh) {
    context.forget();
    const attention_core& core = stage.core;
    const wide_round_layout layout{stage.plan.layout.row_bytes};
    const int lane = context.lane;
    const tile_reader<Type> tiles(core.keys, lane);
    const fresh_reader rows{stores * layout.row_bytes, fresh, lane};
    const byte* fresh_keys = context.shared + layout.row(bundle_heads);
    const byte* own_query = context.shared + layout.row(lane & 7) + 16 * (lane >> 3);
    const int first_group = lesser(2 * context.warp, (core.value_size >> 4) - 2);
    const auto scores = [&](int tile) -> float4& { return at<float4>(context.shared, layout.scores(tile, lane)); };
    const int round = tiles_a_round(stage, context);

    wide_sums state;
    float2 highest{no_score, no_score};
    if (fresh > 0) highest = at<float2>(context.shared, layout.sink(2 * (lane & 3)));
    const float2 sinks = highest;
    TGRAPH_ROLLED
    for (int first = 0; first == 0 || first < share.tiles; first += round) {
      const int count = lesser(round, share.tiles - first);
      const bool has_fresh = first == 0 && fresh > 0;
      const auto visible = [&](int tile) {
        const int start = (share.first_tile + first + tile) * tile_positions;
        return position_range{span.first - start, span.last - start};
      };
      if (context.warp < count) {
        scores(context.warp) =
            state.scores_of(core, tiles, context.acquire(context.warp), own_query, visible(context.warp));
        if (!Form::is_latent) context.release(context.warp);
      } else if (context.warp == block_warps - 1 && has_fresh) {
        scores(count) = state.scores_of(core, rows, fresh_keys, own_query, {0, fresh - 1});
      }
      context.sync();

      TGRAPH_ROLLED
      for (int tile = 0; tile < count + has_fresh; ++tile) {
        const float4 four = scores(tile);
        highest = {fmaxf(highest.x, fmaxf(four.x, four.z)), fmaxf(highest.y, fmaxf(four.y, four.w))};
      }
      state.raise({warp_max<4>(highest.x), warp_max<4>(highest.y)});
      if (has_fresh)
        state.add(scores(count), rows, fresh_keys + (stores - 1) * layout.row_bytes, first_group, {0, fresh - 1});
      context.advance((stores - 1) * count);
      TGRAPH_ROLLED
      for (int tile = 0; tile < count; ++tile) {
        state.add(scores(tile), tiles, context.acquire(tile), first_group, visible(tile));
        context.release(tile);
      }
      context.advance(count);
      context.sync();
    }
    if (first_group != 2 * context.warp) return;
    TGRAPH_UNROLL
    for (int own = 0; own < 2; ++own) {
      softmax whole{state.heads[own].top, warp_sum<4>(state.heads[own].total)};
      if (fresh > 0) whole.absorb(own == 0 ? sinks.x : sinks.y);
      if constexpr (Type == cell_type::codes) state.rotate_back(own, lane);
      write(stage, context, span, share, state, own, whole);
    }
  }

  static TGRAPH_DEVICE void write(const Record& stage, const consumer& context, const attention_span& span,
                                  const attention_share& share, const wide_sums& state, int own, softmax whole) {
    const int head = 2 * (context.lane & 3) + own;
    const int row = context.lane >> 2;
    if (head >= share.heads) return;
    const int first = (share.first_head + head) * stage.core.value_size + 32 * context.warp;
    const auto result = [&, scale = reciprocal(whole.total)](int eighth) {
      return state.sums[eighth / 2][eighth % 2 * 2 + own] * scale;
    };
    if (span.splits == 1) {
      const output_view y = stage.core.y;
      TGRAPH_UNROLL
      for (int eighth = 0; eighth < 4; ++eighth) context.write(y, first + row + 8 * eighth, result(eighth));
      return;
    }
    float* partial = partial_of(stage, context, span, first >> 3, share.split) + row;
    TGRAPH_UNROLL
    for (int eighth = 0; eighth < 4; ++eighth, partial += span.splits_allowed * partial_floats) {
      context.publish(partial, result(eighth));
      if (row < 4) context.publish(partial + 8, whole.top + __log2f(whole.total));
    }
  }
};

}  // namespace tgraph::gpu::detail
