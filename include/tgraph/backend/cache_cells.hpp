#pragma once

#include <tgraph/formats/quantize.hpp>
#include <tgraph/formats/types/q4_0.hpp>
#include <tgraph/formats/types/q8_0.hpp>
#include <tgraph/plan/views.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

// The cells of a quantised cache, as the CPU keeps them and as they are saved: blocks of Q8_0 or Q4_0, or blocks
// like Q8_0's whose codes are E4M3.
namespace tgraph::detail {

/// Multiplies each run of `rotation` values by an orthonormal Hadamard matrix, which is its own inverse.
inline void rotate_runs(std::span<float> values, int rotation) {
  for (std::size_t stride = 1; std::cmp_less(stride, rotation); stride *= 2)
    for (std::size_t first = 0; first < values.size(); first += 2 * stride)
      for (std::size_t i = first; i < first + stride; ++i) {
        const float other = values[i + stride];
        values[i + stride] = values[i] - other;
        values[i] += other;
      }
  for (float& value : values) value *= 1 / std::sqrt(static_cast<float>(rotation));
}

inline bool encode_fp8_block(float_block values, byte* to) {
  const float scale = largest_magnitude(values) / largest_fp8_level;
  const float inverse = inverse_scale(scale / 256);
  for (std::size_t i = 0; i < values.size(); ++i) to[2 + i] = formats::narrow_to_e4m3(values[i] * inverse);
  return store_scale(scale, to);
}

/// False if a value is not finite.
inline bool encode_block(cache_type type, float_block values, byte* to) {
  if (!std::isfinite(largest_magnitude(values))) return false;
  if (type == cache_type::fp8) return encode_fp8_block(values, to);
  const float extreme = *std::ranges::max_element(values, {}, [](float value) { return std::abs(value); });
  const auto level = [type, inverse = inverse_scale(extreme), bound = cache_level_bound(type)](float value, int trial) {
    return std::clamp(std::rint(value * inverse * extreme_level(type, trial)), -bound, bound - 1);
  };
  int best = 0;
  float best_scale = 0;
  float most_explained = 0;
  for (int trial = 0; trial < cache_scale_trials; ++trial) {
    float products = 0;
    float squares = 0;
    for (const float value : values) {
      const float own = level(value, trial);
      products += own * value;
      squares += own * own;
    }
    if (const float scale = products / std::max(squares, 1.0F); scale * products > most_explained) {
      most_explained = scale * products;
      best_scale = scale;
      best = trial;
    }
  }
  const auto code = [&](int index) { return static_cast<int>(level(values[index], best)); };
  for (int i = 0; i < cache_block_bytes(type) - 2; ++i)
    to[2 + i] = static_cast<byte>(type == cache_type::q4_0 ? (code(i) + 8) | (code(i + 16) + 8) << 4 : code(i));
  return store_scale(best_scale, to);
}

/// `head` has room for whole blocks, and zeros after the head. It is rotated in place.
inline void encode_cell(const cache_view& cache, float* head, byte* to) {
  rotate_runs({head, head + cache.head_size}, cache.rotation);
  for (int i = 0; i < cache.head_size; ++i) head[i] = clamp_to_half(head[i]);
  for (int first = 0; first < cache.head_size; first += 32, to += cache_block_bytes(cache.type))
    if (!encode_block(cache.type, float_block(head + first, 32), to)) to[0] = to[1] = 0xff;  // A NaN stays one.
}

/// The first values of a cell, still rotated.
inline void decode_cell(cache_type type, const byte* cell, std::span<float> to) {
  const auto decode = [&](std::invocable<int, int> auto level) {
    for (std::size_t first = 0; first < to.size(); first += 32, cell += cache_block_bytes(type)) {
      const float scale = read_half(cell);
      float block[32];
      for (int group = 0; group < 2; ++group)
        for (int i = 0; i < 16; ++i) block[16 * group + i] = scale * level(group, i);
      std::copy_n(block, std::min<std::size_t>(32, to.size() - first), &to[first]);
    }
  };
  if (type == cache_type::q4_0) return decode([&](int group, int i) { return formats::q4_0::code(cell, group, i); });
  if (type == cache_type::q8_0) return decode([&](int group, int i) { return formats::q8_0::code(cell, group, i); });
  decode([&](int group, int i) { return formats::widen_e4m3(cell[2 + 16 * group + i]) / 256; });
}

}  // namespace tgraph::detail
