#pragma once

#include <tgraph/backend/cache_cells.hpp>
#include <tgraph/cpu/attention/attention.hpp>
#include <tgraph/cpu/attention/kernels.hpp>
#include <tgraph/ops/running_softmax.hpp>

#include <algorithm>

namespace tgraph::cpu::detail {

TGRAPH_COMPILED_ONCE void write_cell(const cache_view& cache, const float* values, byte* to) {
  float padded[widest_head] = {};
  for (int i = 0; i < cache.head_size; ++i) padded[i] = clamp_to_half(values[i]);
  if (cache.type != cache_type::f16) return encode_cell(cache, padded, to);
  for (int i = 0; i < cache.head_size; ++i) reinterpret_cast<std::uint16_t*>(to)[i] = narrow_to_half(padded[i]);
}

inline tile_cells dequantise(cache_type type, const tile_cells& cells, float* to) {
  for (int n = 0; n < cells.count; ++n)
    decode_cell(type, cells.at(n), {to + n * cells.size, to + (n + 1) * cells.size});
  return {reinterpret_cast<const byte*>(to), sizeof(float) * cells.size, cells.count, cells.size};
}

inline constexpr int heads_at_once = 8;

/// Query heads that share a cached head, each with a running softmax that is rescaled once a tile.
inline void attend_together(const attention_core& core, const context& context, int token, range heads,
                            const float* queries) {
  const int count = heads.end - heads.begin;
  const int size = core.value_size;
  const bool has_halves = core.keys.type == cache_type::f16;
  const tile_kernels kernels = has_halves ? tile_kernels_for<formats::f16>(core.keys.head_size, size)
                                          : tile_kernels_for<formats::f32>(core.keys.head_size, size);
  const step_row& row = context.rows[token];
  const int last = core.last_visible(row);
  const float scale = core.scale_for(row);
  alignas(64) float decoded[tile_positions * widest_head];
  const auto cells_of = [&](const cache_view& cache, int first, int positions, int values) {
    const tile_cells stored{cache_row(cache, context, row, heads.begin / core.group, first),
                            static_cast<std::size_t>(cache.tile_bytes / tile_positions), positions, values};
    return has_halves ? stored : dequantise(cache.type, stored, decoded);
  };

  float* sums = core.y.row(token) + heads.begin * size;
  std::fill_n(sums, count * size, 0.0F);
  running_softmax<> running[heads_at_once];
  for (int head = 0; head < count; ++head) running[head] = {*core.sinks.at(token, heads.begin + head), 1};
  for (int first = core.first_visible(row.index), positions = 0; first <= last; first += positions) {
    positions = lesser(tile_positions - first % tile_positions, last + 1 - first);
    alignas(64) tile_scores scores[heads_at_once];
    kernels.score(cells_of(core.keys, first, positions, core.keys.head_size), count, queries, scores);
    for (int head = 0; head < count; ++head) {
      float* own = scores[head];
      for (int n = 0; n < positions; ++n) own[n] *= scale;
      for (int n = 0; n < positions && core.softcap != 0; ++n) own[n] = core.softcap * tanhf(own[n] / core.softcap);
      std::fill(own + positions, own + tile_positions, no_score);
      int higher = 0;  // Counting vectorises.
      for (int n = 0; n < tile_positions; ++n) higher += own[n] > running[head].top ? 1 : 0;
      if (higher > 0) {
        const float rescale = running[head].raise(*std::max_element(own, own + positions));
        for (int i = 0; i < size; ++i) sums[head * size + i] *= rescale;
      }
      running[head].total += kernels.weigh(own, running[head].top);
    }
    kernels.mix(cells_of(core.values, first, positions, size), count, scores, sums);
  }
  for (int head = 0; head < count; ++head)
    for (int i = 0; i < size; ++i) sums[head * size + i] /= running[head].total;
  if (!has_halves) rotate_runs({sums, sums + count * size}, core.values.rotation);
}

TGRAPH_COMPILED_ONCE void attend(const attention_core& core, const context& context, int token, range heads,
                                 float* queries) {
  if (core.keys.rotation > 1)
    rotate_runs({queries, queries + (heads.end - heads.begin) * core.keys.head_size}, core.keys.rotation);
  for (int first = heads.begin, end = 0; first < heads.end; first = end) {
    end = lesser(lesser(first + heads_at_once, heads.end), (first / core.group + 1) * core.group);
    attend_together(core, context, token, {first, end}, queries + (first - heads.begin) * core.keys.head_size);
  }
}

}  // namespace tgraph::cpu::detail
