#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/cpu/matmul/codebook_levels.hpp>
#include <tgraph/formats/supported.hpp>

#include <cstdint>

// The CPU multiplies a chunk of 256 columns at a time, straight from the blocks of the file.
namespace tgraph::cpu::detail {

inline constexpr int chunk_columns = 256;

/// Of a token's activations, as signed bytes. The last chunk is padded with zeros.
struct alignas(64) coded_chunk {
  /// For weights that have a scale for every `Span` columns.
  template <int Span> struct span_facts {
    float scales[chunk_columns / Span];
    float sums[chunk_columns / Span];  ///< Of the values, for the weights' offsets.
  };

  std::int8_t codes[chunk_columns];
  span_facts<32> runs;
  span_facts<16> groups;

  template <int Span> const span_facts<Span>& spans() const {
    if constexpr (Span == 32)
      return runs;
    else
      return groups;
  }

  /// One scale for every 32 values.
  TGRAPH_FOLDED void quantise(const float* __restrict values) {
    for (int run = 0; run < chunk_columns / 32; ++run, values += 32) {
      std::uint32_t largest = 0;  // Comparing bits vectorises, and keeps a NaN.
      for (int i = 0; i < 32; ++i) largest = greater(largest, bits_of(values[i]) & 0x7fffffffU);
      const float scale = float_from_bits(largest) / 127;
      const float inverse = scale > 1e-30F ? 1 / scale : 0;
      std::int8_t own[32];
      for (int i = 0; i < 32; ++i) own[i] = static_cast<std::int8_t>(bits_of(values[i] * inverse + 0x1.8p23F));
      memcpy(codes + 32 * run, own, sizeof own);
      int sums[2] = {};
      for (int half = 0; half < 2; ++half) {
        for (int i = 0; i < 16; ++i) sums[half] += own[16 * half + i];
        groups.scales[2 * run + half] = scale;
        groups.sums[2 * run + half] = scale * sums[half];
      }
      runs.scales[run] = scale;
      runs.sums[run] = scale * (sums[0] + sums[1]);
    }
  }
};

/// Several tokens' activations. All their first chunks come first, so that a panel reads them in one stream.
struct coded_inputs {
  const coded_chunk* first;
  int tokens;

  const coded_chunk& at(int token, int column) const { return first[column / chunk_columns * tokens + token]; }
};

struct float_inputs {
  const float* first;
  int tokens;
  std::size_t stride;

  const float* at(int token, int column) const { return first + token * stride + column; }
};

/// Of a row of weights in any format, as signed bytes in groups of 16.
struct alignas(64) unpacked_chunk {
  std::int8_t codes[chunk_columns];
  float scales[chunk_columns / 16];
  float offsets[chunk_columns / 16];
};

template <formats::compressed_format Format> void unpack_group(const byte* block, int group, std::int8_t* to) {
  std::int8_t codes[16];
  for (int i = 0; i < 16; ++i) codes[i] = static_cast<std::int8_t>(Format::level(Format::code(block, group, i)));
  memcpy(to, codes, sizeof codes);
}

template <formats::indexed_format Format> void unpack_group(const byte* block, int group, std::int8_t* to) {
  const auto& book = codebook_levels<typename Format::codebook>::shared();
  for (int eighth = 2 * group; eighth < 2 * group + 2; ++eighth, to += 8) {
    constexpr std::uint64_t ones = 0x0101010101010101;
    const std::uint64_t own_bits = Format::flags(block, eighth) * ones & 0x8040201008040201;
    const std::uint64_t flags = (own_bits + 127 * ones) >> 7 & ones;
    const std::uint64_t plain = book.template eighth<Format>(block, eighth);
    const std::uint64_t biased = ((plain ^ flags * book.flipped) + flags * book.added) & 127 * ones;
    const std::uint64_t levels = (biased + book.bias * ones) ^ 128 * ones;
    memcpy(to, &levels, sizeof levels);
  }
}

template <formats::compressed_format Format> void unpack_chunk(const byte* block, int columns, unpacked_chunk& to) {
  constexpr int groups = Format::block_values / 16;
  if (columns < chunk_columns) to = {};
  for (int first = 0; first < columns / 16; first += groups, block += Format::block_bytes)
    for (int group = 0; group < groups; ++group) {
      unpack_group<Format>(block, group, to.codes + 16 * (first + group));
      const auto [scale, offset] = formats::scale_in_block<Format>(block, group);
      to.scales[first + group] = scale;
      to.offsets[first + group] = offset;
    }
}

template <int Bias, class Low, class... High> void match_fields(formats::codes_in<Bias, Low, High...> fields);

/// Vector code reads its codes where they lie.
template <class Format>
concept directly_read = std::same_as<Format, formats::q8_0> || requires { match_fields(Format{}); };

/// What makes a format's levels unsigned, and the largest that they then are.
struct unsigned_range {
  int bias;
  int largest;
};

template <directly_read Format> consteval unsigned_range code_range() {
  if constexpr (Format::bits == 8) {
    return {128, 255};
  } else if constexpr (Format::has_levels) {
    int least = 0;
    int most = 0;
    for (int code = 0; code < 16; ++code) {
      const int level = static_cast<std::int8_t>((code < 8 ? Format::low_levels : Format::high_levels) >> code % 8 * 8);
      least = lesser(least, level);
      most = greater(most, level);
    }
    return {-least, most - least};
  } else {
    return {Format::bias, (1 << Format::bits) - 1};
  }
}

/// A power of two that makes a format's levels unsigned. One far above them would drown them in rounding.
template <formats::compressed_format Format> inline constexpr int level_bound = 128;
template <formats::quantised_format Format>
  requires(!Format::has_levels)
inline constexpr int level_bound<Format> = lesser(128, 1 << Format::bits);
template <> inline constexpr int level_bound<formats::nvfp4> = 16;
template <> inline constexpr int level_bound<formats::tq1_0> = 2;

/// Some rows of a matrix, as its file stores them.
struct weight_rows {
  static constexpr int most = 64;

  const byte* first;
  int count;
  int columns;
  std::size_t row_bytes;
  int chunk_bytes;
  void (*unpack)(const byte* chunk, int columns, unpacked_chunk& to) = nullptr;  ///< Null for floats.

  weight_rows(format_id format, const byte* start, int rows, int width) : first(start), count(rows), columns(width) {
    const format_info& info = *find_format(format);
    row_bytes = static_cast<std::size_t>(columns / info.block_values) * info.block_bytes;
    chunk_bytes = chunk_columns / info.block_values * info.block_bytes;
    formats::supported::visit(format, [&]<class Format>(Format) {
      if constexpr (formats::compressed_format<Format>) unpack = unpack_chunk<Format>;
    });
  }

  const byte* at(int row, int column) const {
    return first + row * row_bytes + static_cast<std::size_t>(column / chunk_columns) * chunk_bytes;
  }
  int columns_from(int column) const { return lesser(chunk_columns, columns - column); }
};

/// Asks for memory that lies `ahead` of `start`, and that need not exist.
TGRAPH_FOLDED void prefetch(const void* start, std::size_t ahead, int bytes) {
  for (int line = 0; line < bytes; line += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + ahead + line));
}

/// How far ahead a row is asked for. The processor's own prefetcher stops at each page.
inline constexpr std::size_t prefetch_distance = 4096;

}  // namespace tgraph::cpu::detail
