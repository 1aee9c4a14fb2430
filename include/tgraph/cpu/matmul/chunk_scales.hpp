#pragma once

#include <tgraph/cpu/matmul/chunks.hpp>
#include <tgraph/cpu/vectors/avx2.hpp>

#ifdef TGRAPH_AVX2

// The common kinds of scales, decoded eight at a time.
namespace tgraph::cpu::detail {

/// A chunk's blocks. In a short chunk the last stands in for those that are missing, and meets inputs of zero.
template <formats::compressed_format Format> struct chunk_blocks {
  const byte* first;
  int columns;

  TGRAPH_FOLDED const byte* at(int column) const {
    if constexpr (Format::block_values == chunk_columns) return first;
    return first + lesser(column, columns - 1) / Format::block_values * Format::block_bytes;
  }
};

/// A scale and an offset for every `Span` columns.
template <int Span> struct chunk_scales {
  static constexpr int span = Span;
  static constexpr int vectors = chunk_columns / Span / 8;

  __m256 scales[vectors];
  __m256 offsets[vectors];
};

/// The 16 bits that start the fine or the coarse bytes of each block of 32.
template <bool IsFine, class Format> TGRAPH_AVX2 TGRAPH_FOLDED __m128i gather_bits(const chunk_blocks<Format>& chunk) {
  short bits[8];
  TGRAPH_IN_REGISTERS
  for (int run = 0; run < 8; ++run) {
    const byte* block = chunk.at(32 * run);
    bits[run] = static_cast<short>(IsFine ? Format::fine(block, 0) | Format::fine(block, 1) << 8
                                          : Format::coarse(block, 0) | Format::coarse(block, 1) << 8);
  }
  return _mm_setr_epi16(bits[0], bits[1], bits[2], bits[3], bits[4], bits[5], bits[6], bits[7]);
}

template <class Format> TGRAPH_AVX2 TGRAPH_FOLDED __m128i fine_bytes(const byte* block) {
  byte fine[16];
  TGRAPH_IN_REGISTERS
  for (int i = 0; i < 16; ++i) fine[i] = static_cast<byte>(Format::fine(block, i));
  return load_16_bytes(fine);
}

/// Byte by byte, Q3_K's would take three times as long as its codes.
template <> TGRAPH_AVX2 TGRAPH_FOLDED __m128i fine_bytes<formats::q3_k>(const byte* block) {
  const __m128i low =
      _mm_srlv_epi32(_mm_set1_epi64x(read_unaligned<long long>(block + 96)), _mm_setr_epi32(0, 0, 4, 4));
  const __m128i high = _mm_srlv_epi32(_mm_set1_epi32(read_unaligned<int>(block + 104)), _mm_setr_epi32(0, 2, 4, 6));
  const __m128i both =
      _mm_or_si128(_mm_and_si128(low, _mm_set1_epi8(15)), _mm_and_si128(_mm_slli_epi32(high, 4), _mm_set1_epi8(48)));
  return _mm_sub_epi8(both, _mm_set1_epi8(32));
}

template <class Format> TGRAPH_AVX2 TGRAPH_FOLDED __m256 repeat_coarse_half(const byte* block, int place) {
  return _mm256_cvtph_ps(
      _mm_set1_epi16(static_cast<short>(Format::coarse(block, place) | Format::coarse(block, place + 1) << 8)));
}

/// The first eight signed bytes, times a factor.
TGRAPH_AVX2 inline __m256 scale_bytes(__m128i bytes, __m256 factor) {
  return _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes)), factor);
}

template <class Format>
TGRAPH_AVX2 TGRAPH_FOLDED chunk_scales<32> read_scales(formats::scales::half /*kind*/,
                                                       const chunk_blocks<Format>& chunk) {
  return {{_mm256_cvtph_ps(gather_bits<true>(chunk))}, {}};
}

template <class Format>
TGRAPH_AVX2 TGRAPH_FOLDED chunk_scales<32> read_scales(formats::scales::bfloat /*kind*/,
                                                       const chunk_blocks<Format>& chunk) {
  return {{_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(gather_bits<true>(chunk)), 16))}, {}};
}

template <class Format>
TGRAPH_AVX2 TGRAPH_FOLDED chunk_scales<32> read_scales(formats::scales::half_and_offset /*kind*/,
                                                       const chunk_blocks<Format>& chunk) {
  return {{_mm256_cvtph_ps(gather_bits<true>(chunk))}, {_mm256_cvtph_ps(gather_bits<false>(chunk))}};
}

template <class Format>
TGRAPH_AVX2 TGRAPH_FOLDED chunk_scales<16> read_scales(formats::scales::signed_byte /*kind*/,
                                                       const chunk_blocks<Format>& chunk) {
  const __m128i fine = fine_bytes<Format>(chunk.first);
  const __m256 unit = repeat_coarse_half<Format>(chunk.first, 0);
  return {{scale_bytes(fine, unit), scale_bytes(_mm_srli_si128(fine, 8), unit)}, {}};
}

template <class Format>
TGRAPH_AVX2 TGRAPH_FOLDED chunk_scales<16> read_scales(formats::scales::nibbles /*kind*/,
                                                       const chunk_blocks<Format>& chunk) {
  const __m128i fine = fine_bytes<Format>(chunk.first);
  const __m128i scales = _mm_and_si128(fine, _mm_set1_epi8(15));
  const __m128i minima = _mm_sub_epi8(_mm_setzero_si128(), _mm_and_si128(_mm_srli_epi16(fine, 4), _mm_set1_epi8(15)));
  const __m256 units[] = {repeat_coarse_half<Format>(chunk.first, 0), repeat_coarse_half<Format>(chunk.first, 2)};
  return {{scale_bytes(scales, units[0]), scale_bytes(_mm_srli_si128(scales, 8), units[0])},
          {scale_bytes(minima, units[1]), scale_bytes(_mm_srli_si128(minima, 8), units[1])}};
}

template <class Format>
TGRAPH_AVX2 TGRAPH_FOLDED chunk_scales<32> read_scales(formats::scales::six_bit /*kind*/,
                                                       const chunk_blocks<Format>& chunk) {
  const __m128i fine = fine_bytes<Format>(chunk.first);
  // A word for each of: the first four scales, the last four, the first four minima, the last four.
  const __m128i low = _mm_srlv_epi32(_mm_shuffle_epi32(fine, 0b11'10'11'01), _mm_setr_epi32(0, 0, 0, 4));
  const __m128i high = _mm_srli_epi32(_mm_shuffle_epi32(fine, 0b10'00'01'00), 2);
  const __m128i both = _mm_or_si128(_mm_and_si128(low, _mm_set1_epi64x(0x0f0f0f0f'3f3f3f3f)),
                                    _mm_and_si128(high, _mm_set1_epi64x(0x30303030'00000000)));
  const __m128 units = _mm_xor_ps(_mm_cvtph_ps(fine), _mm_setr_ps(0, -0.0F, 0, 0));
  return {{scale_bytes(both, _mm256_broadcastss_ps(units))},
          {scale_bytes(_mm_srli_si128(both, 8), _mm256_broadcastss_ps(_mm_movehdup_ps(units)))}};
}

template <formats::indexed_format Format> TGRAPH_AVX2 TGRAPH_FOLDED auto read_odd_scales(const byte* block) {
  chunk_scales<Format::scale_values> read{};
  const __m256 unit = _mm256_mul_ps(repeat_coarse_half<Format>(block, 0), _mm256_set1_ps(Format::scale_kind::unit));
  TGRAPH_IN_REGISTERS
  for (int vector = 0; vector < read.vectors; ++vector) {
    std::uint64_t fine = 0;
    TGRAPH_IN_REGISTERS
    for (int i = 0; i < 8; ++i)
      fine |= static_cast<std::uint64_t>(Format::fine(block, (8 * vector + i) * read.span / 16)) << 8 * i;
    read.scales[vector] = scale_bytes(_mm_cvtsi64_si128(static_cast<long long>(2 * fine + 0x0101010101010101)), unit);
  }
  return read;
}

}  // namespace tgraph::cpu::detail
#endif
