#pragma once

#include <tgraph/cuda/attention/decode_tiles.cuh>
#include <tgraph/cuda/device/wgmma.cuh>

namespace tgraph::gpu::detail {

/// One warp's running softmax for 16 queries, a page at a time. Lane (g, t) holds queries g and g + 8.
template <int Width, cache_type Type> struct prefill_softmax {
  static constexpr int page_tiles = page_positions / tile_positions;
  static constexpr bool uses_wgmma = has_wgmma && Type == cache_type::f16;

  tile_reader<Type> tiles;
  uint4 queries[Width / 16];
  float sums[Width / 8][4] = {};
  float top[2] = {no_score, no_score};
  float total[2] = {};  ///< Still to be summed over t.

  /// `visible(lower, position)` is asked only if the page `is_edge`.
  TGRAPH_DEVICE void add(const byte* keys, const byte* values, float cap, bool is_edge,
                         std::invocable<int, int> auto visible) {
    float scores[page_positions / 8][4] = {};
    score(keys, scores);
    if (cap != 0) for_each(scores, [&](int /*lower*/, int /*position*/, float& x) { x = capped(x, cap); });
    if (is_edge)
      for_each(scores, [&](int lower, int position, float& x) { x = visible(lower, position) ? x : -INFINITY; });

    float highest[] = {top[0], top[1]};
    for_each(scores, [&](int lower, int /*position*/, float& x) { highest[lower] = fmaxf(highest[lower], x); });
    raise({warp_max<1, 2>(highest[0]), warp_max<1, 2>(highest[1])});
    for_each(scores, [&](int lower, int /*position*/, float& x) { total[lower] += x = power_of_two(x - top[lower]); });

    uint4 weights[page_tiles];
    TGRAPH_UNROLL
    for (int i = 0; i < page_tiles; ++i) {
      const float* early = scores[2 * i];
      const float* late = scores[2 * i + 1];
      weights[i] = {pack_halves(early[0], early[1]), pack_halves(early[2], early[3]), pack_halves(late[0], late[1]),
                    pack_halves(late[2], late[3])};
    }
    accumulate(values, weights);
  }

  /// Moves to new highest scores.
  TGRAPH_DEVICE void raise(float2 highest) {
    const float rescale[] = {power_of_two(top[0] - highest.x), power_of_two(top[1] - highest.y)};
    top[0] = highest.x;
    top[1] = highest.y;
    total[0] *= rescale[0];
    total[1] *= rescale[1];
    for_each(sums, [&](int lower, int /*dimension*/, float& x) { x *= rescale[lower]; });
  }

 private:
  template <int Groups>
  TGRAPH_DEVICE void for_each(float (&values)[Groups][4], std::invocable<int, int, float&> auto visit) const {
    TGRAPH_UNROLL
    for (int i = 0; i < 4 * Groups; ++i)
      visit(i / 2 % 2, i / 4 * 8 + 2 * (tiles.lane & 3) + i % 2, values[i / 4][i % 4]);
  }

  /// The queries are zero past the end of a head.
  TGRAPH_DEVICE int existing(int group) const { return lesser(group, tiles.groups - 1); }

  TGRAPH_DEVICE void score(const byte* keys, float (&scores)[page_positions / 8][4]) {
    if constexpr (uses_wgmma) {
      const auto start = shared_operand::plain(keys, 128, tiles.tile_bytes / 2);
      multiply_as_group(scores, queries, [&] {
        TGRAPH_UNROLL
        for (int group = 0; group < Width / 16; ++group)
          start_product<page_positions>(scores, queries[group], start + existing(group) * 256);
      });
    } else {
      TGRAPH_UNROLL
      for (int i = 0; i < Width / 16 * page_tiles; ++i) {
        const int tile = i % page_tiles;
        const uint4 k = tiles.template fragment<false>(keys + tile * tiles.tile_bytes, existing(i / page_tiles));
        multiply_add(scores[2 * tile], queries[i / page_tiles], k.x, k.z);
        multiply_add(scores[2 * tile + 1], queries[i / page_tiles], k.y, k.w);
      }
    }
  }

  TGRAPH_DEVICE void accumulate(const byte* values, uint4 (&weights)[page_tiles]) {
    if constexpr (uses_wgmma) {
      constexpr int columns = lesser(Width, 128);
      const auto start = shared_operand::plain(values, tiles.tile_bytes / 2, 128);
      multiply_as_group(sums, weights, [&] {
        TGRAPH_UNROLL
        for (int i = 0; i < Width / columns * page_tiles; ++i) {
          const int first = i / page_tiles * columns;
          start_product<columns, true>(sums + first / 8, weights[i % page_tiles],
                                       start + (i % page_tiles * tiles.tile_bytes + first * 16));
        }
      });
    } else {
      TGRAPH_UNROLL
      for (int i = 0; i < Width / 16 * page_tiles; ++i) {
        const int group = i % (Width / 16);
        const int tile = i / (Width / 16);
        const uint4 v = tiles.template fragment<true>(values + tile * tiles.tile_bytes, existing(group));
        multiply_add(sums[2 * group], weights[tile], v.x, v.z);
        multiply_add(sums[2 * group + 1], weights[tile], v.y, v.w);
      }
    }
  }
};

}  // namespace tgraph::gpu::detail
