#pragma once

#include <tgraph/cuda/attention/decode_splits.cuh>
#include <tgraph/cuda/attention/decode_wide.cuh>
#include <tgraph/cuda/attention/sparse/row_cache.cuh>

namespace tgraph::gpu::detail {

/// Attention for one token to rows that lie anywhere. They go straight into registers, which leaves the ring to the
/// weights that follow. In each round warps first divide the tiles to make the scores, and then the values to sum them.
template <class Record> struct sparse_decoder {
  static TGRAPH_DEVICE void run(const Record& stage, consumer& context, const attention_span& span,
                                const attention_share& share) {
    context.forget();
    const attention_core& core = stage.core;
    if (context.warp < share.heads)
      read_head<widest_values>(stage.queries, share.first_head + context.warp, context,
                               &at<__half>(query_of(stage, context, context.warp), 0),
                               core.scale_for(context.row()) * log2_of_e);
    if (context.warp == block_warps - 1)
      await_rows<attended_rows::caches>(stage.rows.receipts, share.cached_head, context,
                                        stage.rows.ahead(context.row()));

    context.forget();
    const auto sink_of = [&](int own) {
      const int head = lesser(2 * (context.lane & 3) + own, share.heads - 1);
      return share.split == 0 ? __ldg(core.sinks.at(0, share.first_head + head)) * log2_of_e : no_score;
    };
    const float2 sinks{sink_of(0), sink_of(1)};
    wide_sums state;
    state.raise(sinks);
    TGRAPH_ROLLED
    for (int done = 0; done < share.tiles; done += sparse_round::tiles) {
      const int first = (share.first_tile + done) * tile_positions;
      const int tiles = lesser(sparse_round::tiles, share.tiles - done);
      find_rows(stage, context, share.cached_head, first, tiles);
      context.sync();
      if (done == 0) context.mark();
      if (context.warp < tiles) score_tile(stage, context, span.last - first - tile_positions * context.warp);
      context.sync();
      if (32 * context.warp < core.value_size) add_values(context, tiles, state);
      context.sync();
    }

    if (32 * context.warp >= core.value_size) return;
    TGRAPH_UNROLL
    for (int own = 0; own < 2; ++own) {
      softmax whole{state.heads[own].top, warp_sum<4>(state.heads[own].total)};
      if (share.split == 0) whole.absorb(own == 0 ? sinks.x : sinks.y);
      write(stage, context, span, share, state, own, whole);
    }
  }

 private:
  static TGRAPH_DEVICE sparse_round& round_of(const consumer& context) { return at<sparse_round>(context.shared, 0); }

  static TGRAPH_DEVICE byte* query_of(const Record& stage, const consumer& context, int head) {
    return context.shared + sizeof(sparse_round) + head * query_stride(stage.core.value_size);
  }

  /// A thread of the later warps for each row. The last row stands in for those past it.
  static TGRAPH_DEVICE void find_rows(const Record& stage, const consumer& context, int head, int first, int tiles) {
    const attended_rows& rows = stage.rows;
    const int start = 32 * (context.warp - bundle_heads);
    if (start < 0 || start >= tiles * tile_positions) return;
    const attended_rows::counts seen = rows.count(context.row());
    const int number = lesser(first + start + context.lane, seen.all - 1);
    auto listed = read<float, 1>(context, [&](int /*only*/) {
      return source_in(rows.list, context.token, rows.item_of(seen, number), rows.is_listed && number >= seen.recent);
    });
    const attended_rows::place found = rows.find(context.row(), context.pages(), seen, number, listed[0], head);
    round_of(context).places[start + context.lane] = found;
    TGRAPH_ROLLED
    for (int line = 0; line < 2 * stage.core.value_size; line += 128) {
      prefetch_line(found.key + line);
      if (found.value != found.key) prefetch_line(found.value + line);
    }
  }

  /// `last` is the last row that counts, from this warp's first.
  static TGRAPH_DEVICE void score_tile(const Record& stage, const consumer& context, int last) {
    constexpr int at_once = 4;
    const int g = context.lane >> 2;
    const int bytes = 2 * stage.core.value_size;
    const attended_rows::place* places = &round_of(context).places[tile_positions * context.warp + g];
    const byte* rows[] = {places[0].key + 16 * (context.lane & 3), places[8].key + 16 * (context.lane & 3)};
    const byte* query = query_of(stage, context, g) + 16 * (context.lane & 3);
    float scores[4] = {};
    TGRAPH_ROLLED
    for (int done = 0; done < bytes; done += 64 * at_once) {
      uint4 keys[2 * at_once];
      TGRAPH_UNROLL
      for (int i = 0; i < 2 * at_once; ++i) keys[i] = load_halves(rows[i % 2] + lesser(done + i / 2 * 64, bytes - 64));
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i)
        if (done + 64 * i < bytes) add_products(scores, keys[2 * i], keys[2 * i + 1], at<uint4>(query, done + 64 * i));
    }
    const auto one = [&](int i) {
      return g + i / 2 * 8 <= last ? capped(scores[i], stage.core.softcap * log2_of_e) : -INFINITY;
    };
    reinterpret_cast<float4&>(round_of(context).scores[context.warp][context.lane]) = {one(0), one(1), one(2), one(3)};
  }

  /// A word of each lane's eight halves is a matrix of 8 rows by 8 dimensions, so `sums[m / 2]` gets those of word `m`.
  static TGRAPH_DEVICE void add_values(const consumer& context, int tiles, wide_sums& state) {
    constexpr int at_once = 4;
    const sparse_round& round = round_of(context);
    const auto scores_of = [&](int tile) { return reinterpret_cast<const float4&>(round.scores[tile][context.lane]); };
    float2 highest{no_score, no_score};
    TGRAPH_ROLLED
    for (int tile = 0; tile < tiles; ++tile) {
      const float4 four = scores_of(tile);
      highest = {fmaxf(highest.x, fmaxf(four.x, four.z)), fmaxf(highest.y, fmaxf(four.y, four.w))};
    }
    state.raise({warp_max<4>(highest.x), warp_max<4>(highest.y)});

    TGRAPH_ROLLED
    for (int first = 0; first < tiles; first += at_once) {
      uint4 values[2 * at_once];
      TGRAPH_UNROLL
      for (int i = 0; i < 2 * at_once; ++i) {
        const int row = tile_positions * lesser(first + i / 2, tiles - 1) + i % 2 * 8 + (context.lane >> 2);
        values[i] = load_halves(round.places[row].value + 64 * context.warp + 16 * (context.lane & 3));
      }
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i) {
        if (first + i >= tiles) break;
        const uint2 weights = state.weigh(scores_of(first + i));
        const uint4 early = values[2 * i];
        const uint4 late = values[2 * i + 1];
        multiply_add(
            state.sums[0],
            {transpose_matrix(early.x), transpose_matrix(early.y), transpose_matrix(late.x), transpose_matrix(late.y)},
            weights.x, weights.y);
        multiply_add(
            state.sums[1],
            {transpose_matrix(early.z), transpose_matrix(early.w), transpose_matrix(late.z), transpose_matrix(late.w)},
            weights.x, weights.y);
      }
    }
  }

  /// Lane (g, t) has four outputs of one piece of eight: every other one, from `g % 2`.
  static TGRAPH_DEVICE void write(const Record& stage, const consumer& context, const attention_span& span,
                                  const attention_share& share, const wide_sums& state, int own, softmax whole) {
    const int head = 2 * (context.lane & 3) + own;
    const int odd = context.lane >> 2 & 1;
    if (head >= share.heads) return;
    const int piece = (share.first_head + head) * (stage.core.value_size >> 3) + 4 * context.warp + (context.lane >> 3);
    const float scale = reciprocal(whole.total);
    float* partial = partial_of(stage, context, span, piece, share.split) + odd;
    TGRAPH_UNROLL
    for (int m = 0; m < 4; ++m) {
      const float result = state.sums[m / 2][m % 2 * 2 + own] * scale;
      if (span.splits == 1) {
        context.write(stage.core.y, 8 * piece + 2 * m + odd, result);
      } else {
        context.publish(partial + 2 * m, result);
        if (m < 2) context.publish(partial + 8 + 2 * m, whole.top + __log2f(whole.total));
      }
    }
  }
};

/// Steps of any length run it in the step kernel.
template <class... Step> struct body<ops::sparse_attention<Step...>> {
  using record = detail::record<ops::sparse_attention<Step...>>;

  static void launch(const record& stage, const launcher& launch) {
    const int blocks = stage.plan.blocks(launch.tokens);
    launch.in_step_kernel(blocks * launch.tokens, blocks);
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    const int rows = uniform(stage.rows.count(context.row()).all);
    run_splits<sparse_decoder<record>>(stage, context, {stage.plan, 0, rows - 1, context.blocks});
  }
};

}  // namespace tgraph::gpu::detail
