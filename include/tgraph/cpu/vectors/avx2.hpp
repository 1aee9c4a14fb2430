#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/cpu/vectors/instruction_set.hpp>
#include <tgraph/formats/floats.hpp>

#ifdef TGRAPH_AVX2
namespace tgraph::cpu::detail {

TGRAPH_AVX2 inline __m128i load_16_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
TGRAPH_AVX2 inline __m256i load_32_bytes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

TGRAPH_AVX2 inline float sum_8_lanes(__m256 values) {
  __m128 half = _mm_add_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
  half = _mm_add_ps(half, _mm_movehl_ps(half, half));
  return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

namespace avx2 {

// Floats, as in `portable`.

inline constexpr int lanes = 8;
using floats = __m256;

TGRAPH_AVX2 inline floats repeat(float value) { return _mm256_set1_ps(value); }
TGRAPH_AVX2 inline floats load(const float* from) { return _mm256_loadu_ps(from); }
TGRAPH_AVX2 inline void store(float* to, floats values) { _mm256_storeu_ps(to, values); }

template <formats::float_format Format> TGRAPH_AVX2 inline floats widen(const byte* from) {
  if constexpr (Format::id == format_id::f16) return _mm256_cvtph_ps(load_16_bytes(from));
  if constexpr (Format::id == format_id::f32) return _mm256_castsi256_ps(load_32_bytes(from));
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(from)), 16));
}

TGRAPH_AVX2 inline floats add(floats a, floats b) { return _mm256_add_ps(a, b); }
TGRAPH_AVX2 inline floats multiply(floats a, floats b) { return _mm256_mul_ps(a, b); }
TGRAPH_AVX2 inline floats multiply_add(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
TGRAPH_AVX2 inline floats at_least(float least, floats values) { return _mm256_max_ps(repeat(least), values); }
TGRAPH_AVX2 inline floats as_exponents(floats values) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(values), 23));
}
TGRAPH_AVX2 inline float sum_lanes(floats values) { return sum_8_lanes(values); }

TGRAPH_AVX2 TGRAPH_FOLDED void transpose(floats (&rows)[lanes]) {
  floats quads[lanes];
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < lanes; i += 4) {
    const floats pairs[] = {_mm256_unpacklo_ps(rows[i], rows[i + 2]), _mm256_unpacklo_ps(rows[i + 1], rows[i + 3]),
                            _mm256_unpackhi_ps(rows[i], rows[i + 2]), _mm256_unpackhi_ps(rows[i + 1], rows[i + 3])};
    quads[i] = _mm256_unpacklo_ps(pairs[0], pairs[1]);
    quads[i + 1] = _mm256_unpackhi_ps(pairs[0], pairs[1]);
    quads[i + 2] = _mm256_unpacklo_ps(pairs[2], pairs[3]);
    quads[i + 3] = _mm256_unpackhi_ps(pairs[2], pairs[3]);
  }
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < 4; ++i) {
    rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

// Integers. A vector has two groups of 16 codes, or one run of 32. What is meant for a second run is ignored.

using integers = __m256i;
inline constexpr bool has_vnni = false;
inline constexpr int tokens_in_registers = 4;

TGRAPH_AVX2 inline integers repeat_word(int word) { return _mm256_set1_epi32(word); }
TGRAPH_AVX2 inline integers load_bytes(const void* from) { return load_32_bytes(from); }
TGRAPH_AVX2 inline void store_bytes(void* to, integers codes) { _mm256_storeu_si256(static_cast<__m256i*>(to), codes); }
TGRAPH_AVX2 inline integers load_runs(const byte* first, const byte* /*second*/) { return load_32_bytes(first); }
TGRAPH_AVX2 inline integers repeat_run(const byte* from) { return load_32_bytes(from); }

TGRAPH_AVX2 TGRAPH_FOLDED __m256i join_four(const std::uint64_t* words) {
  const auto at = [&](int i) { return static_cast<long long>(words[i]); };
  return _mm256_setr_epi64x(at(0), at(1), at(2), at(3));
}
TGRAPH_AVX2 TGRAPH_FOLDED integers join_eighths(const std::uint64_t (&eighths)[4]) { return join_four(eighths); }

/// Each run is 16 bytes, twice.
TGRAPH_AVX2 inline integers load_doubled(const byte* first, const byte* /*second*/) {
  return _mm256_broadcastsi128_si256(load_16_bytes(first));
}

/// Each run is 32 bits, with `bit` in the bytes of those that are set.
TGRAPH_AVX2 inline integers load_bits(const byte* first, const byte* /*second*/, char bit) {
  constexpr long long ones = 0x0101010101010101;
  const integers own = _mm256_set1_epi64x(static_cast<long long>(0x8040201008040201));
  const integers spread =
      _mm256_shuffle_epi8(repeat_word(read_unaligned<int>(first)), _mm256_setr_epi64x(0, ones, 2 * ones, 3 * ones));
  return _mm256_and_si256(_mm256_cmpeq_epi8(_mm256_and_si256(spread, own), own), _mm256_set1_epi8(bit));
}

/// Moves each group's bits to the right, or if all are negative and equal, to the left. Bits cross between bytes.
TGRAPH_AVX2 TGRAPH_FOLDED integers shift_groups(integers codes, const int (&by)[2]) {
  if (by[0] == by[1])
    return by[0] == 0 ? codes : by[0] < 0 ? _mm256_slli_epi32(codes, -by[0]) : _mm256_srli_epi32(codes, by[0]);
  return _mm256_srlv_epi32(codes, _mm256_setr_epi32(by[0], by[0], by[0], by[0], by[1], by[1], by[1], by[1]));
}

TGRAPH_AVX2 inline integers keep_bits(integers codes, int mask) {
  return _mm256_and_si256(codes, _mm256_set1_epi8(static_cast<char>(mask)));
}
TGRAPH_AVX2 inline integers flip_bits(integers a, integers b) { return _mm256_xor_si256(a, b); }
TGRAPH_AVX2 inline integers look_up(__m128i table, integers indices) {
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), indices);
}

/// Sums of two products in 16 bits, which saturate if a code is over 128.
TGRAPH_AVX2 inline integers multiply_pairs(integers codes, integers x) { return _mm256_maddubs_epi16(codes, x); }
TGRAPH_AVX2 inline integers add_pairs(integers a, integers b) { return _mm256_add_epi16(a, b); }
TGRAPH_AVX2 inline integers widen_pairs(integers pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }
TGRAPH_AVX2 inline integers add_words(integers a, integers b) { return _mm256_add_epi32(a, b); }
/// Adds four products to each word, for codes up to 128.
TGRAPH_AVX2 inline integers add_products(integers sums, integers codes, integers x) {
  return add_words(sums, widen_pairs(multiply_pairs(codes, x)));
}

TGRAPH_AVX2 inline floats to_floats(integers words) { return _mm256_cvtepi32_ps(words); }

/// Gives each group's four lanes one of eight scales.
TGRAPH_AVX2 TGRAPH_FOLDED floats spread_scales(__m256 scales, const int (&of)[2]) {
  return _mm256_permutevar8x32_ps(scales, _mm256_setr_epi32(of[0], of[0], of[0], of[0], of[1], of[1], of[1], of[1]));
}

}  // namespace avx2
}  // namespace tgraph::cpu::detail
#endif
