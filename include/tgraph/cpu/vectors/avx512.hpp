#pragma once

#include <tgraph/cpu/vectors/avx2.hpp>

#ifdef TGRAPH_AVX512

// g++ 12 takes the lanes that its own intrinsics leave undefined for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

// As in `avx2`, but a vector has four groups of 16 codes, or two runs of 32.
namespace tgraph::cpu::detail::avx512 {

inline constexpr int lanes = 16;
using floats = __m512;

TGRAPH_AVX512 inline floats repeat(float value) { return _mm512_set1_ps(value); }
TGRAPH_AVX512 inline floats load(const float* from) { return _mm512_loadu_ps(from); }
TGRAPH_AVX512 inline void store(float* to, floats values) { _mm512_storeu_ps(to, values); }

template <formats::float_format Format> TGRAPH_AVX512 inline floats widen(const byte* from) {
  if constexpr (Format::id == format_id::f16) return _mm512_cvtph_ps(load_32_bytes(from));
  if constexpr (Format::id == format_id::f32) return _mm512_loadu_ps(from);
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load_32_bytes(from)), 16));
}

TGRAPH_AVX512 inline floats add(floats a, floats b) { return _mm512_add_ps(a, b); }
TGRAPH_AVX512 inline floats multiply(floats a, floats b) { return _mm512_mul_ps(a, b); }
TGRAPH_AVX512 inline floats multiply_add(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
TGRAPH_AVX512 inline floats at_least(float least, floats values) { return _mm512_max_ps(repeat(least), values); }
TGRAPH_AVX512 inline floats as_exponents(floats values) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(values), 23));
}
TGRAPH_AVX512 inline float sum_lanes(floats values) {
  return sum_8_lanes(_mm256_add_ps(_mm512_castps512_ps256(values), _mm512_extractf32x8_ps(values, 1)));
}

TGRAPH_AVX512 TGRAPH_FOLDED void transpose(floats (&rows)[lanes]) {
  floats quads[lanes];
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < lanes; i += 4) {
    const floats pairs[] = {_mm512_unpacklo_ps(rows[i], rows[i + 2]), _mm512_unpacklo_ps(rows[i + 1], rows[i + 3]),
                            _mm512_unpackhi_ps(rows[i], rows[i + 2]), _mm512_unpackhi_ps(rows[i + 1], rows[i + 3])};
    quads[i] = _mm512_unpacklo_ps(pairs[0], pairs[1]);
    quads[i + 1] = _mm512_unpackhi_ps(pairs[0], pairs[1]);
    quads[i + 2] = _mm512_unpacklo_ps(pairs[2], pairs[3]);
    quads[i + 3] = _mm512_unpackhi_ps(pairs[2], pairs[3]);
  }
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < 4; ++i) {
    const floats halves[] = {
        _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88), _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88),
        _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xdd), _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xdd)};
    rows[i] = _mm512_shuffle_f32x4(halves[0], halves[1], 0x88);
    rows[i + 4] = _mm512_shuffle_f32x4(halves[2], halves[3], 0x88);
    rows[i + 8] = _mm512_shuffle_f32x4(halves[0], halves[1], 0xdd);
    rows[i + 12] = _mm512_shuffle_f32x4(halves[2], halves[3], 0xdd);
  }
}

using integers = __m512i;
inline constexpr bool has_vnni = false;
inline constexpr int tokens_in_registers = 6;

TGRAPH_AVX512 inline integers repeat_word(int word) { return _mm512_set1_epi32(word); }
TGRAPH_AVX512 inline integers load_bytes(const void* from) { return _mm512_loadu_si512(from); }
TGRAPH_AVX512 inline void store_bytes(void* to, integers codes) { _mm512_storeu_si512(to, codes); }
TGRAPH_AVX512 inline integers load_runs(const byte* first, const byte* second) {
  return _mm512_inserti64x4(_mm512_castsi256_si512(load_32_bytes(first)), load_32_bytes(second), 1);
}
TGRAPH_AVX512 inline integers repeat_run(const byte* from) { return _mm512_broadcast_i64x4(load_32_bytes(from)); }

TGRAPH_AVX512 TGRAPH_FOLDED integers join_eighths(const std::uint64_t (&eighths)[8]) {
  return _mm512_inserti64x4(_mm512_castsi256_si512(avx2::join_four(eighths)), avx2::join_four(eighths + 4), 1);
}

TGRAPH_AVX512 inline integers load_doubled(const byte* first, const byte* second) {
  return _mm512_mask_broadcast_i32x4(_mm512_broadcast_i32x4(load_16_bytes(first)), 0xff00, load_16_bytes(second));
}

TGRAPH_AVX512 inline integers load_bits(const byte* first, const byte* second, char bit) {
  const std::uint64_t high = read_unaligned<std::uint32_t>(second);
  return _mm512_maskz_mov_epi8(read_unaligned<std::uint32_t>(first) | high << 32, _mm512_set1_epi8(bit));
}

TGRAPH_AVX512 TGRAPH_FOLDED integers in_each_group(const int (&words)[4]) {
  return _mm512_set_epi32(words[3], words[3], words[3], words[3], words[2], words[2], words[2], words[2], words[1],
                          words[1], words[1], words[1], words[0], words[0], words[0], words[0]);
}

TGRAPH_AVX512 TGRAPH_FOLDED integers shift_groups(integers codes, const int (&by)[4]) {
  return (by[0] | by[1] | by[2] | by[3]) == 0 ? codes : _mm512_rorv_epi32(codes, in_each_group(by));
}

TGRAPH_AVX512 inline integers keep_bits(integers codes, int mask) {
  return _mm512_and_si512(codes, _mm512_set1_epi8(static_cast<char>(mask)));
}
TGRAPH_AVX512 inline integers flip_bits(integers a, integers b) { return _mm512_xor_si512(a, b); }
TGRAPH_AVX512 inline integers look_up(__m128i table, integers indices) {
  return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(table), indices);
}

TGRAPH_AVX512 inline integers multiply_pairs(integers codes, integers x) { return _mm512_maddubs_epi16(codes, x); }
TGRAPH_AVX512 inline integers add_pairs(integers a, integers b) { return _mm512_add_epi16(a, b); }
TGRAPH_AVX512 inline integers widen_pairs(integers pairs) { return _mm512_madd_epi16(pairs, _mm512_set1_epi16(1)); }
TGRAPH_AVX512 inline integers add_words(integers a, integers b) { return _mm512_add_epi32(a, b); }
TGRAPH_AVX512 inline integers add_products(integers sums, integers codes, integers x) {
  return add_words(sums, widen_pairs(multiply_pairs(codes, x)));
}
TGRAPH_AVX512 inline floats to_floats(integers words) { return _mm512_cvtepi32_ps(words); }

TGRAPH_AVX512 TGRAPH_FOLDED floats spread_scales(__m256 scales, const int (&of)[4]) {
  return _mm512_permutexvar_ps(in_each_group(of), _mm512_castps256_ps512(scales));
}

}  // namespace tgraph::cpu::detail::avx512

#pragma GCC diagnostic pop

namespace tgraph::cpu::detail::avx512_vnni {

using namespace avx512;  // NOLINT(google-build-using-namespace)

inline constexpr bool has_vnni = true;

/// For any codes.
TGRAPH_AVX512_VNNI inline integers add_products(integers sums, integers codes, integers x) {
  return _mm512_dpbusd_epi32(sums, codes, x);
}

}  // namespace tgraph::cpu::detail::avx512_vnni
#endif
