#pragma once

#include <tgraph/cpu/dot.hpp>
#include <tgraph/cpu/head_steps.hpp>
#include <tgraph/formats/quantize.hpp>
#include <tgraph/stages/attention.hpp>

#include <cstdint>

namespace tgraph::cpu::detail {

/// On the CPU a tile is one row after another, as a file would hold them.
inline byte* cache_row(const cache_view& cache, const context& context, const step_row& row, int head, int index) {
  return cache.tile(row.sequence, context.pages_of(row), head, index) +
         index % tile_positions * (cache.tile_bytes / tile_positions);
}

template <int = 0> void write_cell(const cache_view& cache, const float* values, byte* to) {
  float padded[largest_head] = {};
  for (int i = 0; i < cache.head_size; ++i) padded[i] = clamp_to_half(values[i]);
  if (cache.type == cache_type::f16) {
    for (int i = 0; i < cache.head_size; ++i) reinterpret_cast<std::uint16_t*>(to)[i] = narrow_to_half(padded[i]);
    return;
  }
  for (int first = 0; first < cache.head_size; first += 32, to += formats::q8_0::block_bytes)
    if (!encode_q8_0(float_block(padded + first, 32), to)) to[0] = to[1] = 0xff;  // A NaN stays one.
}

TGRAPH_PRECOMPILED(void write_cell<>(const cache_view&, const float*, byte*));

template <class... Step> struct body<ops::store<Step...>> {
  using stage_type = parameters<ops::store<Step...>>;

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
      for (int head = 0; head < heads; ++head)
        write_cell(stage.cache, values + head * size, cache_row(stage.cache, context, row, head, row.index));
    }
  }
};

namespace portable {

template <formats::float_format Format> void accumulate(float weight, const byte* values, int size, float* total) {
  for (int i = 0; i < size; ++i) total[i] += weight * formats::value_in_row<Format>(values, i);
}

}  // namespace portable

#ifdef TGRAPH_AVX2
namespace avx2 {

template <formats::float_format Format>
TGRAPH_AVX2 void accumulate(float weight, const byte* values, int size, float* total) {
  for (int i = 0; i < size; i += 8)
    _mm256_storeu_ps(total + i, _mm256_fmadd_ps(_mm256_set1_ps(weight), widen<Format>(values + i * Format::block_bytes),
                                                _mm256_loadu_ps(total + i)));
}

}  // namespace avx2
#endif

/// One query head, with a running softmax that is rescaled once a tile.
template <int = 0>
void attend(const attention_core& core, const context& context, int token, int head, const float* query) {
  const bool has_halves = core.keys.type == cache_type::f16;
  const auto dot = has_halves ? float_dot<formats::f16>() : float_dot<formats::f32>();
  auto accumulate = has_halves ? portable::accumulate<formats::f16> : portable::accumulate<formats::f32>;
#ifdef TGRAPH_AVX2
  if (has_avx2()) accumulate = has_halves ? avx2::accumulate<formats::f16> : avx2::accumulate<formats::f32>;
#endif
  const step_row& row = context.rows[token];
  const int size = core.keys.head_size;
  float decoded[largest_head];
  const auto cell = [&](const byte* first, int n) {
    const byte* stored = first + n * (core.keys.tile_bytes / tile_positions);
    if (has_halves) return stored;
    for (int i = 0; i < size; ++i) decoded[i] = formats::value_in_row<formats::q8_0>(stored, i);
    return reinterpret_cast<const byte*>(decoded);
  };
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
      scores[n] = core.scale * dot(cell(keys, n), query, size);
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
      accumulate(weight, cell(values, n), size, sum);
    }
  }
  for (int i = 0; i < size; ++i) core.y.row(token)[head * size + i] = sum[i] / total;
}

TGRAPH_PRECOMPILED(void attend<>(const attention_core&, const context&, int, int, const float*));

template <class... Step> struct body<ops::attention<Step...>> {
  using stage_type = parameters<ops::attention<Step...>>;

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
