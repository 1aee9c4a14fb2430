#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/scores.cuh>
#include <tgraph/cuda/device/wgmma.cuh>

namespace tgraph::gpu::detail {

/// A page of keys or of values, as a `shared_tile` of positions by dimensions.
template <cell_type Type> struct cache_page {
  static constexpr bool suits_wgmma = has_wgmma && Type == cell_type::halves;

  const tile_reader<Type>& reader;
  const byte* start;

  /// Past the end of a head it repeats its last dimensions. The queries are zero there, and the sums are dropped.
  TGRAPH_DEVICE int existing(int across) const { return lesser(across, reader.groups - 1); }

  template <bool Transposed> TGRAPH_DEVICE uint4 square(int down, int across) const {
    return reader.template fragment<Transposed>(start + down * reader.tile_bytes, existing(across));
  }
};

using page_scores = register_tile<float, page_positions>;
using page_weights = register_tile<__half, page_positions>;

/// A group's 64 queries, with only their first dimensions in registers. That leaves room for two pages' weights, while
/// reading them all for each page would use up the bandwidth of shared memory.
template <int Width> struct divided_queries {
  static constexpr int held = Width / 2;
  static constexpr int run_bytes = 8 * 2 * (Width - held);  ///< Of the rest of eight queries.

  register_tile<__half, held> first;
  byte* rest;  ///< As 8 by 8 matrices.
};

template <int Width, cell_type Type>
TGRAPH_DEVICE void start_scores(page_scores& scores, const register_tile<__half, Width>& queries,
                                cache_page<Type> keys) {
  const auto start = shared_operand::plain(keys.start, 128, keys.reader.tile_bytes / 2);
  start_product<page_positions, false, false>(scores.values, queries.squares[0], start);
  TGRAPH_UNROLL
  for (int i = 1; i < Width / 16; ++i)
    start_product<page_positions>(scores.values, queries.squares[i], start + keys.existing(i) * 256);
}

template <int Width, cell_type Type>
TGRAPH_DEVICE void start_scores(page_scores& scores, const divided_queries<Width>& queries, cache_page<Type> keys) {
  start_scores(scores, queries.first, keys);
  const auto left = shared_operand::plain(queries.rest, 128, queries.run_bytes);
  const auto right = shared_operand::plain(keys.start, 128, keys.reader.tile_bytes / 2);
  TGRAPH_UNROLL
  for (int i = 0; i < (Width - queries.held) / 16; ++i)
    start_product(scores.values, left + i * 256, right + keys.existing(queries.held / 16 + i) * 256);
}

template <int Width, cell_type Type>
TGRAPH_DEVICE page_scores scores_of(divided_queries<Width>& queries, cache_page<Type> keys) {
  page_scores scores;
  multiply_as_group(scores, queries.first, [&] { start_scores(scores, queries, keys); });
  return scores;
}

template <int Width, cell_type Type>
TGRAPH_DEVICE page_scores scores_of(register_tile<__half, Width>& queries, cache_page<Type> keys) {
  page_scores scores;
  if constexpr (cache_page<Type>::suits_wgmma) {
    multiply_as_group(scores, queries, [&] { start_scores(scores, queries, keys); });
  } else {
    multiply_add_transposed(scores, queries, keys);
  }
  return scores;
}

/// 64 queries that are too wide for registers, laid out as a page is.
struct shared_queries {
  byte* start;
};

/// Only for wgmma. Heads are a multiple of 32.
template <cell_type Type> TGRAPH_DEVICE page_scores scores_of(shared_queries queries, cache_page<Type> keys) {
  page_scores scores;
  const auto left = shared_operand::plain(queries.start, 128, keys.reader.tile_bytes / 2);
  const auto right = shared_operand::plain(keys.start, 128, keys.reader.tile_bytes / 2);
  pin(scores);
  TGRAPH_ROLLED
  for (int offset = 0; offset < 256 * keys.reader.groups; offset += 512)
    start_batch([&] {
      start_product(scores.values, left + offset, right + offset);
      start_product(scores.values, left + (offset + 256), right + (offset + 256));
    });
  wait_for_batches<0>();
  pin(scores);
  return scores;
}

template <int Width, cell_type Type>
TGRAPH_DEVICE void start_values(register_tile<float, Width>& sums, const page_weights& weights,
                                cache_page<Type> values) {
  constexpr int columns = lesser(Width, 128);
  constexpr int tiles = page_positions / tile_positions;
  const auto start = shared_operand::plain(values.start, values.reader.tile_bytes / 2, 128);
  TGRAPH_UNROLL
  for (int i = 0; i < Width / columns * tiles; ++i) {
    const int first = i / tiles * columns;
    start_product<columns, true>(sums.values + first / 8, weights.squares[i % tiles],
                                 start + (i % tiles * values.reader.tile_bytes + first * 16));
  }
}

/// Which of a page's positions a lane's two rows see.
struct page_mask {
  bool is_edge;  ///< Otherwise all.
  int last[2];   ///< From the start of the page.
  word window;

  TGRAPH_DEVICE bool shows(int lower, int position) const { return static_cast<word>(last[lower] - position) < window; }
};

/// One warp's flash attention for 16 queries, a page at a time.
template <int Width, cell_type Type> struct flash_attention {
  register_tile<float, Width> sums;
  softmax rows[2];  ///< Their totals are still to be summed over the four lanes of a row.

  TGRAPH_DEVICE page_weights weigh(page_scores scores, float cap, const page_mask& mask) {
    turn_into_weights(scores, cap, mask, [] {});
    return narrow(scores);
  }

  TGRAPH_DEVICE void add(page_weights weights, cache_page<Type> values) {
    if constexpr (cache_page<Type>::suits_wgmma) {
      multiply_as_group(sums, weights, [&] { start_values(sums, weights, values); });
    } else {
      multiply_add(sums, weights, values);
    }
  }

  /// Adds the values of one page while it weighs the next, whose weights then replace those of the first.
  TGRAPH_DEVICE void add_and_weigh(page_weights& weights, cache_page<Type> values,
                                   const divided_queries<Width>& queries, cache_page<Type> keys, float cap,
                                   const page_mask& mask, std::invocable auto started) {
    page_scores scores;
    pin(weights);
    pin(sums);
    start_batch([&] { start_scores(scores, queries, keys); });
    start_batch([&] { start_values(sums, weights, values); });
    started();
    wait_for_batches<1>();
    pin(scores);
    const auto await_sums = [&] {
      wait_for_batches<0>();
      pin(sums);
    };
    turn_into_weights(scores, cap, mask, await_sums);
    await_sums();
    weights = narrow(scores);
  }

  TGRAPH_DEVICE void raise(row_values highest) {
    scale_rows(sums, {{rows[0].raise(highest[0]), rows[1].raise(highest[1])}});
  }

 private:
  /// A row's top lags behind its scores until a weight would pass 256, so the sums seldom have to be scaled.
  TGRAPH_DEVICE void turn_into_weights(page_scores& scores, float cap, const page_mask& mask,
                                       std::invocable auto await_sums) {
    if (cap != 0) scores.for_each([&](float& x, int /*lower*/, int /*position*/) { x = capped(x, cap); });
    if (mask.is_edge)
      scores.for_each([&](float& x, int lower, int position) { x = mask.shows(lower, position) ? x : -INFINITY; });
    float highest[2][2] = {{no_score, no_score}, {no_score, no_score}};  // Two chains for each row.
    TGRAPH_UNROLL
    for (int i = 0; i < page_positions / 2; ++i)
      highest[i / 2 % 2][i % 2] = fmaxf(highest[i / 2 % 2][i % 2], scores.values[i / 4][i % 4]);
    const row_values own{{fmaxf(highest[0][0], highest[0][1]), fmaxf(highest[1][0], highest[1][1])}};
    if (__any_sync(all_lanes, fmaxf(own[0] - rows[0].top, own[1] - rows[1].top) > 8)) {
      await_sums();
      raise({{warp_max<1, 2>(own[0]), warp_max<1, 2>(own[1])}});
    }
    scores.for_each([&](float& x, int lower, int /*position*/) { x = rows[lower].absorb(x); });
  }
};

}  // namespace tgraph::gpu::detail
