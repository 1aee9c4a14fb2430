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

template <int Width, cell_type Type>
TGRAPH_DEVICE register_tile<float, page_positions> scores_of(register_tile<__half, Width>& queries,
                                                             cache_page<Type> keys) {
  register_tile<float, page_positions> scores;
  if constexpr (cache_page<Type>::suits_wgmma) {
    const auto start = shared_operand::plain(keys.start, 128, keys.reader.tile_bytes / 2);
    multiply_as_group(scores, queries, [&] {
      TGRAPH_UNROLL
      for (int i = 0; i < Width / 16; ++i)
        start_product<page_positions>(scores.values, queries.squares[i], start + keys.existing(i) * 256);
    });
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
template <cell_type Type>
TGRAPH_DEVICE register_tile<float, page_positions> scores_of(shared_queries queries, cache_page<Type> keys) {
  register_tile<float, page_positions> scores;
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
TGRAPH_DEVICE void add_values(register_tile<float, Width>& sums, register_tile<__half, page_positions> weights,
                              cache_page<Type> values) {
  if constexpr (cache_page<Type>::suits_wgmma) {
    constexpr int columns = lesser(Width, 128);
    constexpr int tiles = page_positions / tile_positions;
    const auto start = shared_operand::plain(values.start, values.reader.tile_bytes / 2, 128);
    multiply_as_group(sums, weights, [&] {
      TGRAPH_UNROLL
      for (int i = 0; i < Width / columns * tiles; ++i) {
        const int first = i / tiles * columns;
        start_product<columns, true>(sums.values + first / 8, weights.squares[i % tiles],
                                     start + (i % tiles * values.reader.tile_bytes + first * 16));
      }
    });
  } else {
    multiply_add(sums, weights, values);
  }
}

/// One warp's flash attention for 16 queries, a page at a time.
template <int Width, cell_type Type> struct flash_attention {
  register_tile<float, Width> sums;
  softmax rows[2];  ///< Their totals are still to be summed over the four lanes of a row.

  /// `visible(lower, position)` is asked only if the page `is_edge`.
  TGRAPH_DEVICE void add(auto& queries, cache_page<Type> keys, cache_page<Type> values, float cap, bool is_edge,
                         std::invocable<int, int> auto visible) {
    register_tile<float, page_positions> scores = scores_of(queries, keys);
    if (cap != 0) scores.for_each([&](float& x, int /*lower*/, int /*position*/) { x = capped(x, cap); });
    if (is_edge)
      scores.for_each([&](float& x, int lower, int position) { x = visible(lower, position) ? x : -INFINITY; });
    raise(row_maxima(scores, {{rows[0].top, rows[1].top}}));
    scores.for_each([&](float& x, int lower, int /*position*/) { x = rows[lower].absorb(x); });
    add_values(sums, narrow(scores), values);
  }

  TGRAPH_DEVICE void raise(row_values highest) {
    scale_rows(sums, {{rows[0].raise(highest[0]), rows[1].raise(highest[1])}});
  }
};

}  // namespace tgraph::gpu::detail
