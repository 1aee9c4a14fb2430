#pragma once

#include <tgraph/cpu/dot.hpp>
#include <tgraph/cpu/head_steps.hpp>
#include <tgraph/stages/attention.hpp>

#include <cstdint>

namespace tgraph::cpu::detail {

/// On the CPU a tile is one row of halves after another.
inline byte* cache_row(const cache_view& cache, const context& context, const step_row& row, int head, int index) {
  return cache.tile(row.sequence, context.pages_of(row), head, index) + index % tile_positions * cache.head_size * 2;
}

template <class Element, class... Step> struct body<ops::store<Element, Step...>> {
  using stage_type = parameters<ops::store<Element, Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {0, stage.source.shape.size() * sizeof(float)};
  }

  static void run(const stage_type& stage, const context& context) {
    const auto [size, heads] = stage.source.shape;
    auto* values = reinterpret_cast<float*>(context.own_scratch);
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token) {
      read_heads(stage.source, context, token, {0, heads}, values);
      const step_row& row = context.rows[token];
      for (int head = 0; head < heads; ++head) {
        auto* to = reinterpret_cast<std::uint16_t*>(cache_row(stage.cache, context, row, head, row.index));
        for (int i = 0; i < size; ++i) to[i] = narrow_to_half(clamp_to_half(values[head * size + i]));
      }
    }
  }
};

namespace portable {

inline void accumulate(float weight, const byte* halves, int size, float* total) {
  for (int i = 0; i < size; ++i) total[i] += weight * read_half(halves + 2 * i);
}

}  // namespace portable

#ifdef TGRAPH_AVX2
namespace avx2 {

TGRAPH_AVX2 inline void accumulate(float weight, const byte* halves, int size, float* total) {
  for (int i = 0; i < size; i += 8)
    _mm256_storeu_ps(total + i, _mm256_fmadd_ps(_mm256_set1_ps(weight), widen<formats::f16>(halves + 2 * i),
                                                _mm256_loadu_ps(total + i)));
}

}  // namespace avx2
#endif

/// One query head, with a running softmax that is rescaled once a tile.
inline void attend(const attention_core& core, const context& context, int token, int head, const float* query) {
  const auto dot = row_kernels(format_id::f16).floats;
  auto accumulate = portable::accumulate;
#ifdef TGRAPH_AVX2
  if (has_avx2()) accumulate = avx2::accumulate;
#endif
  const step_row& row = context.rows[token];
  const int size = core.keys.head_size;
  float sum[largest_head] = {};
  float top = *core.sinks.at(token, head);
  float total = 1;
  for (int first = core.first_visible(row.index), count = 0; first <= row.index; first += count) {
    count = lesser(tile_positions - first % tile_positions, row.index + 1 - first);
    const byte* keys = cache_row(core.keys, context, row, head / core.group, first);
    const byte* values = cache_row(core.values, context, row, head / core.group, first);
    float scores[tile_positions];
    float highest = top;
    for (int n = 0; n < count; ++n) {
      scores[n] = core.scale * dot(keys + 2 * n * size, query, size);
      if (core.softcap != 0) scores[n] = core.softcap * tanhf(scores[n] / core.softcap);
      highest = greater(highest, scores[n]);
    }
    if (highest > top) {
      const float rescale = expf(top - highest);
      for (int i = 0; i < size; ++i) sum[i] *= rescale;
      total *= rescale;
      top = highest;
    }
    for (int n = 0; n < count; ++n) {
      const float weight = expf(scores[n] - top);
      total += weight;
      accumulate(weight, values + 2 * n * size, size, sum);
    }
  }
  for (int i = 0; i < size; ++i) core.y.row(token)[head * size + i] = sum[i] / total;
}

template <class Element, class... Step> struct body<ops::attention<Element, Step...>> {
  using stage_type = parameters<ops::attention<Element, Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {0, stage.queries.shape.size() * sizeof(float)};
  }

  /// Threads take whole tokens in turn, since later ones cost more, or else share each token's heads.
  static void run(const stage_type& stage, const context& context) {
    const auto [size, count] = stage.queries.shape;
    const bool by_token = context.tokens >= 2 * context.team.size();
    const range heads = by_token ? range{0, count} : context.share(count);
    auto* queries = reinterpret_cast<float*>(context.own_scratch);
    for (int token = by_token ? context.thread : 0; token < context.tokens;
         token += by_token ? context.team.size() : 1) {
      read_heads(stage.queries, context, token, heads, queries);
      for (int head = heads.begin; head < heads.end; ++head)
        attend(stage.core, context, token, head, queries + (head - heads.begin) * size);
    }
  }
};

}  // namespace tgraph::cpu::detail
