#pragma once

#include <tgraph/cpu/attention/accumulate.hpp>
#include <tgraph/cpu/attention/attention.hpp>
#include <tgraph/formats/quantize.hpp>
#include <tgraph/ops/running_softmax.hpp>

namespace tgraph::cpu::detail {

TGRAPH_COMPILED_ONCE void write_cell(const cache_view& cache, const float* values, byte* to) {
  float padded[widest_head] = {};
  for (int i = 0; i < cache.head_size; ++i) padded[i] = clamp_to_half(values[i]);
  if (cache.type == cache_type::f16) {
    for (int i = 0; i < cache.head_size; ++i) reinterpret_cast<std::uint16_t*>(to)[i] = narrow_to_half(padded[i]);
    return;
  }
  for (int first = 0; first < cache.head_size; first += 32, to += formats::q8_0::block_bytes)
    if (!encode_q8_0(float_block(padded + first, 32), to)) to[0] = to[1] = 0xff;  // A NaN stays one.
}

/// One query head, with a running softmax that is rescaled once a tile.
TGRAPH_COMPILED_ONCE void attend(const attention_core& core, const context& context, int token, int head,
                                 const float* query) {
  const bool has_halves = core.keys.type == cache_type::f16;
  const auto dot = has_halves ? float_dot<formats::f16>() : float_dot<formats::f32>();
  const auto accumulate = has_halves ? float_accumulate<formats::f16>() : float_accumulate<formats::f32>();
  const step_row& row = context.rows[token];
  const int size = core.keys.head_size;
  const int last = core.last_visible(row);
  const float scale = core.scale_for(row);
  float decoded[widest_head];
  const auto cell = [&](const byte* first, int n) {
    const byte* stored = first + n * (core.keys.tile_bytes / tile_positions);
    if (has_halves) return stored;
    for (int i = 0; i < size; ++i) decoded[i] = formats::value_in_row<formats::q8_0>(stored, i);
    return reinterpret_cast<const byte*>(decoded);
  };
  float sum[widest_head] = {};
  running_softmax<> running{*core.sinks.at(token, head), 1};
  for (int first = core.first_visible(row.index), count = 0; first <= last; first += count) {
    count = lesser(tile_positions - first % tile_positions, last + 1 - first);
    const byte* keys = cache_row(core.keys, context, row, head / core.group, first);
    const byte* values = cache_row(core.values, context, row, head / core.group, first);
    float scores[tile_positions];
    float highest = no_score;
    for (int n = 0; n < count; ++n) {
      scores[n] = scale * dot(cell(keys, n), query, size);
      if (core.softcap != 0) scores[n] = core.softcap * tanhf(scores[n] / core.softcap);
      highest = greater(highest, scores[n]);
    }
    if (highest > running.top) {
      const float rescale = running.raise(highest);
      for (int i = 0; i < core.value_size; ++i) sum[i] *= rescale;
    }
    for (int n = 0; n < count; ++n) accumulate(running.absorb(scores[n]), cell(values, n), core.value_size, sum);
  }
  for (int i = 0; i < core.value_size; ++i) core.y.row(token)[head * core.value_size + i] = sum[i] / running.total;
}

}  // namespace tgraph::cpu::detail
