// Attention over a tile of a cache. It is included once for each instruction set: see instruction_set.hpp.

/// For powers up to 0. Those under -80 count as that.
TGRAPH_VECTOR inline floats exponential(floats powers) {
  constexpr float rounder = 0x1.8p23F + 127;  // Adding it leaves a whole number's biased exponent in the lowest bits.
  powers = at_least(-80, powers);
  const floats biased = multiply_add(powers, repeat(std::numbers::log2e_v<float>), repeat(rounder));
  const floats whole = add(biased, repeat(-rounder));
  // ln 2 in two parts, of which the first multiplies exactly.
  const floats rest = multiply_add(whole, repeat(2.12194440e-4F), multiply_add(whole, repeat(-0.693359375F), powers));
  floats series = repeat(1.0F / 5040);
  TGRAPH_IN_REGISTERS
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = multiply_add(series, rest, repeat(term));
  return multiply(series, as_exponents(biased));
}

TGRAPH_VECTOR inline float weigh(float* scores, float top) {
  floats total{};
  for (int n = 0; n < tile_positions; n += lanes) {
    const floats weights = exponential(add(load(scores + n), repeat(-top)));
    store(scores + n, weights);
    total = add(total, weights);
  }
  return sum_lanes(total);
}

template <formats::float_format Format, int Heads>
TGRAPH_VECTOR TGRAPH_FOLDED void score_heads(const tile_cells& keys, const float* queries, tile_scores* scores) {
  for (int n = 0; n < keys.count; ++n) {
    floats totals[Heads] = {};
    for (int i = 0; i < keys.size; i += lanes) {
      const floats key = widen<Format>(keys.at(n) + i * Format::block_bytes);
      TGRAPH_IN_REGISTERS
      for (int head = 0; head < Heads; ++head)
        totals[head] = multiply_add(key, load(queries + head * keys.size + i), totals[head]);
    }
    TGRAPH_IN_REGISTERS
    for (int head = 0; head < Heads; ++head) scores[head][n] = sum_lanes(totals[head]);
  }
}

template <formats::float_format Format, int Heads>
TGRAPH_VECTOR TGRAPH_FOLDED void mix_heads(const tile_cells& values, const tile_scores* weights, float* sums) {
  for (int i = 0; i < values.size; i += lanes) {
    floats totals[Heads] = {};
    for (int n = 0; n < values.count; ++n) {
      const floats value = widen<Format>(values.at(n) + i * Format::block_bytes);
      TGRAPH_IN_REGISTERS
      for (int head = 0; head < Heads; ++head)
        totals[head] = multiply_add(value, repeat(weights[head][n]), totals[head]);
    }
    TGRAPH_IN_REGISTERS
    for (int head = 0; head < Heads; ++head) {
      float* own = sums + head * values.size + i;
      store(own, add(load(own), totals[head]));
    }
  }
}

template <formats::float_format Format>
TGRAPH_VECTOR void score(const tile_cells& keys, int heads, const float* queries, tile_scores* scores) {
  int head = 0;
  for (; head + 4 <= heads; head += 4) score_heads<Format, 4>(keys, queries + head * keys.size, scores + head);
  for (; head + 2 <= heads; head += 2) score_heads<Format, 2>(keys, queries + head * keys.size, scores + head);
  if (head < heads) score_heads<Format, 1>(keys, queries + head * keys.size, scores + head);
}

template <formats::float_format Format>
TGRAPH_VECTOR void mix(const tile_cells& values, int heads, const tile_scores* weights, float* sums) {
  int head = 0;
  for (; head + 4 <= heads; head += 4) mix_heads<Format, 4>(values, weights + head, sums + head * values.size);
  for (; head + 2 <= heads; head += 2) mix_heads<Format, 2>(values, weights + head, sums + head * values.size);
  if (head < heads) mix_heads<Format, 1>(values, weights + head, sums + head * values.size);
}

template <formats::float_format Format>
inline constexpr tile_kernels tile_kernels_of{score<Format>, weigh, mix<Format>};
