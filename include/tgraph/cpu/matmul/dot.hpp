#pragma once

#include <tgraph/cpu/matmul/coded_row.hpp>
#include <tgraph/cpu/matmul/vector_units.hpp>
#include <tgraph/formats/supported.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <cstdint>

// Dot products of a row of weights, as its file stores it, with a token's activations.
namespace tgraph::cpu::detail {

/// One scale for every 32 values. `values` is padded as `to` is.
inline void quantise_row(const float* values, int columns, const coded_row& to) {
  for (int first = 0; first < round_up(columns, 256); first += 32) {
    std::uint32_t largest = 0;  // Comparing bits vectorises, and keeps a NaN.
    for (int i = 0; i < 32; ++i) largest = greater(largest, bits_of(values[first + i]) & 0x7fffffffU);
    const float scale = float_from_bits(largest) / 127;
    const float inverse = scale > 1e-30F ? 1 / scale : 0;
    for (int start = first; start < first + 32; start += 16) {
      std::int8_t codes[16];
      int sum = 0;
      for (int i = 0; i < 16; ++i)
        sum += codes[i] = static_cast<std::int8_t>(bits_of(values[start + i] * inverse + 0x1.8p23F));
      memcpy(to.codes + start, codes, sizeof codes);
      to.scales[start / 16] = scale;
      to.offsets[start / 16] = scale * sum;
    }
  }
}

template <formats::compressed_format Format> void unpack_group(const byte* block, int group, std::int8_t* to) {
  std::int8_t codes[16];
  for (int i = 0; i < 16; ++i) codes[i] = static_cast<std::int8_t>(Format::level(Format::code(block, group, i)));
  memcpy(to, codes, sizeof codes);
}

/// A codebook's levels as signed bytes, without flags and with them.
template <class Codebook> struct expanded_codebook {
  std::uint64_t levels[Codebook::size][2] = {};

  expanded_codebook() noexcept {
    for (int index = 0; index < Codebook::size; ++index)
      for (int i = 0; i < 2 * Codebook::entry_values; ++i)
        levels[index][i % 2] |=
            std::uint64_t{static_cast<byte>(Codebook::level(Codebook::entries()[index], i / 2, i % 2))} << i / 2 * 8;
  }
};

/// A lookup for each entry, not for each value.
template <formats::indexed_format Format> void unpack_group(const byte* block, int group, std::int8_t* to) {
  using codebook = typename Format::codebook;
  static const expanded_codebook<codebook> book;
  constexpr int entries = 8 / codebook::entry_values;
  for (int eighth = 2 * group; eighth < 2 * group + 2; ++eighth, to += 8) {
    std::uint64_t plain = 0;
    std::uint64_t flagged = 0;
    for (int i = 0; i < entries; ++i) {
      const auto& both = book.levels[Format::index(block, eighth * entries + i)];
      plain |= both[0] << 32 * i;
      flagged |= both[1] << 32 * i;
    }
    constexpr std::uint64_t ones = 0x0101010101010101;
    const std::uint64_t own_bits = Format::flags(block, eighth) * ones & 0x8040201008040201;
    const std::uint64_t is_flagged = ((own_bits + 127 * ones) >> 7 & ones) * 255;
    const std::uint64_t levels = (plain & ~is_flagged) | (flagged & is_flagged);
    memcpy(to, &levels, sizeof levels);
  }
}

template <formats::compressed_format Format> void unpack_row(const byte* row, int columns, const coded_row& to) {
  constexpr int groups = Format::block_values / 16;
  for (int first = 0; first < columns / 16; first += groups, row += Format::block_bytes)
    for (int group = 0; group < groups; ++group) {
      unpack_group<Format>(row, group, to.codes + 16 * (first + group));
      const auto [scale, offset] = formats::scale_in_block<Format>(row, group);
      to.scales[first + group] = scale;
      to.offsets[first + group] = offset;
    }
  for (int group = columns / 16; group % 16 != 0; ++group) to.scales[group] = to.offsets[group] = 0;
}

namespace portable {

inline float dot(const coded_row& weights, const coded_row& x, int columns) {
  float total = 0;
  for (int group = 0; group < columns / 16; ++group) {
    int sum = 0;
    for (int i = 16 * group; i < 16 * group + 16; ++i) sum += weights.codes[i] * x.codes[i];
    total += weights.scales[group] * x.scales[group] * sum + weights.offsets[group] * x.offsets[group];
  }
  return total;
}

template <formats::float_format Format> float dot(const byte* row, const float* x, int columns) {
  float total = 0;
  for (int i = 0; i < columns; ++i) total += formats::value_in_row<Format>(row, i) * x[i];
  return total;
}

}  // namespace portable

#ifdef TGRAPH_AVX2
namespace avx2 {

/// Eight sums of four products.
TGRAPH_AVX2 inline __m256 multiply_bytes(__m256i weights, __m256i x) {
  const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(x, weights));
  return _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

TGRAPH_AVX2 inline float dot(const coded_row& weights, const coded_row& x, int columns) {
  __m256 totals[2] = {};
  for (int group = 0; group < columns / 16; group += 8) {
    const __m256 scales = _mm256_mul_ps(_mm256_loadu_ps(weights.scales + group), _mm256_loadu_ps(x.scales + group));
    totals[1] =
        _mm256_fmadd_ps(_mm256_loadu_ps(weights.offsets + group), _mm256_loadu_ps(x.offsets + group), totals[1]);
    for (int i = 0; i < 8; i += 2) {
      const __m256 sums =
          multiply_bytes(load_bytes(weights.codes + 16 * (group + i)), load_bytes(x.codes + 16 * (group + i)));
      const __m256i pick = _mm256_setr_epi32(i, i, i, i, i + 1, i + 1, i + 1, i + 1);
      totals[i / 2 % 2] = _mm256_fmadd_ps(sums, _mm256_permutevar8x32_ps(scales, pick), totals[i / 2 % 2]);
    }
  }
  return sum_lanes(_mm256_add_ps(totals[0], totals[1]));
}

/// Q8_0 needs no unpacking.
TGRAPH_AVX2 inline float dot_q8_0(const byte* row, const coded_row& x, int columns) {
  __m256 total = {};
  for (int first = 0; first < columns; first += 32, row += formats::q8_0::block_bytes) {
    __builtin_prefetch(row + 2048);
    const float scale = _cvtsh_ss(read_unaligned<std::uint16_t>(row)) * x.scales[first / 16];
    total =
        _mm256_fmadd_ps(multiply_bytes(load_bytes(row + 2), load_bytes(x.codes + first)), _mm256_set1_ps(scale), total);
  }
  return sum_lanes(total);
}

template <formats::float_format Format> TGRAPH_AVX2 __m256 widen(const byte* from) {
  if constexpr (Format::id == format_id::f16) return _mm256_cvtph_ps(load_half_bytes(from));
  if constexpr (Format::id == format_id::f32) return _mm256_castsi256_ps(load_bytes(from));
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_half_bytes(from)), 16));
}

template <formats::float_format Format> TGRAPH_AVX2 float dot(const byte* row, const float* x, int columns) {
  __m256 totals[4] = {};
  int done = 0;
  for (; done + 32 <= columns; done += 32) {
    __builtin_prefetch(row + done * Format::block_bytes + 2048);
    for (int i = 0; i < 4; ++i)
      totals[i] = _mm256_fmadd_ps(widen<Format>(row + (done + 8 * i) * Format::block_bytes),
                                  _mm256_loadu_ps(x + done + 8 * i), totals[i]);
  }
  float total = sum_lanes(_mm256_add_ps(_mm256_add_ps(totals[0], totals[1]), _mm256_add_ps(totals[2], totals[3])));
  for (; done < columns; ++done) total += formats::value_in_row<Format>(row, done) * x[done];
  return total;
}

}  // namespace avx2
#endif

template <formats::float_format Format> auto float_dot([[maybe_unused]] bool use_avx2 = has_avx2()) {
  float (*dot)(const byte*, const float*, int) = portable::dot<Format>;
#ifdef TGRAPH_AVX2
  if (use_avx2) dot = avx2::dot<Format>;
#endif
  return dot;
}

/// The best way that this processor has to multiply a format's rows. One of `floats` and `unpack` is set.
struct row_kernels {
  float (*floats)(const byte* row, const float* x, int columns) = nullptr;
  void (*unpack)(const byte* row, int columns, const coded_row& to) = nullptr;
  float (*unpacked)(const coded_row& weights, const coded_row& x, int columns) = portable::dot;
  float (*packed)(const byte* row, const coded_row& x, int columns) = nullptr;

  explicit row_kernels(format_id format, [[maybe_unused]] bool use_avx2 = has_avx2()) {
    formats::supported::visit(format, [&]<class Format>(Format) {
      if constexpr (formats::float_format<Format>) {
        floats = float_dot<Format>(use_avx2);
      } else {
        unpack = unpack_row<Format>;
      }
    });
#ifdef TGRAPH_AVX2
    if (use_avx2) unpacked = avx2::dot;
    if (use_avx2 && format == format_id::q8_0) packed = avx2::dot_q8_0;
#endif
  }
};

}  // namespace tgraph::cpu::detail
