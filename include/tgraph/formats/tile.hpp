#pragma once

#include <tgraph/formats/lane_shares.hpp>
#include <tgraph/formats/supported.hpp>

#include <cstddef>
#include <cstdint>

// How a GPU keeps a matrix: tiles of 16 rows by 256 columns, row of tiles after row of tiles, padded with zeros.
// Decode and prefill read the same copy.
//
// Lane (g = lane / 4, t = lane % 4) of a warp owns columns 64t to 64t + 63 of rows g and g + 8, as 16 steps of four
// columns. Its words are interleaved with the other lanes' four at a time, so that every load is 16 bytes wide. Formats
// that tensor cores take as they are lie in slabs instead.
namespace tgraph::detail::formats {

inline constexpr int tile_rows = 16;
inline constexpr int tile_columns = 256;

/// The part of a file's matrix that makes one tile.
struct tile_source {
  const byte* start;
  std::size_t row_bytes;
  int rows;     ///< From `start` to the end of the matrix.
  int columns;  ///< Likewise.

  /// Null in the padding.
  template <weight_format Format> TGRAPH_HOST_DEVICE const byte* block(int row, int column) const {
    if (row >= rows || column >= columns) return nullptr;
    return start + row * row_bytes + column / Format::block_values * Format::block_bytes;
  }
};

/// Where a lane's word `word` is, in bytes.
TGRAPH_HOST_DEVICE constexpr int lane_word_offset(int lane, int word) {
  return word / 4 * 512 + lane * 16 + word % 4 * 4;
}

template <weight_format Format> struct tile;

/// Codes come first, in planes of 8, 4, 2 and 1 bits, a byte of a word for each column of a step. Then come each
/// row's 16 fine bytes, if it has them, and each row's coarse ones. Codes that index a table have a step's four side by
/// side instead, as a byte permute takes them.
template <quantised_format Format> struct tile<Format> {
  using scale_kind = typename Format::scale_kind;
  static constexpr int bits = Format::bits;
  static constexpr int fine_offset = 512 * bits;
  static constexpr int coarse_offset = fine_offset + (scales::only_coarse<scale_kind> ? 0 : tile_rows * 16);
  static constexpr int bytes = coarse_offset + tile_rows * scale_kind::coarse_bytes;
  static constexpr bool is_signed = !scale_kind::has_offsets && !Format::has_levels;

  /// Which of a lane's words holds a step's plane of `width` bits, for row g (`lower` is 0) or g + 8.
  static TGRAPH_HOST_DEVICE constexpr int plane_word(int lower, int width, int step) {
    return 2 * (lower * bits + (bits & -2 * width)) + step % (2 * width);
  }
  static TGRAPH_HOST_DEVICE constexpr int plane_shift(int width, int step) { return step / (2 * width) * width; }
  static TGRAPH_HOST_DEVICE constexpr int first_bit(int width, int step, int column) {
    return Format::has_levels ? 4 * plane_shift(width, step) + 4 * column : plane_shift(width, step) + 8 * column;
  }

  static TGRAPH_HOST_DEVICE std::uint32_t pack(const tile_source& source, int index) {
    if (4 * index < fine_offset) return pack_codes(source, index / 4 % 32, index / 128 * 4 + index % 4);
    std::uint32_t word = 0;
    TGRAPH_ROLLED
    for (int i = 0; i < 4; ++i) word |= static_cast<std::uint32_t>(scale_byte(source, 4 * index + i)) << 8 * i;
    return word;
  }

  static TGRAPH_HOST_DEVICE float value(const byte* tile, int row, int column) {
    const int lane = row % 8 * 4 + column / 64;
    const int step = column % 64 / 4;
    int code = 0;
    for (int width = 8; width > 0; width /= 2) {
      if ((bits & width) == 0) continue;
      const int bit = first_bit(width, step, column % 4);
      const int plane = tile[lane_word_offset(lane, plane_word(row / 8, width, step)) + bit / 8];
      code = code << width | (plane >> bit % 8 & ((1 << width) - 1));
    }
    if (is_signed) code -= code >> (bits - 1) << bits;
    const auto [scale, offset] = scale_of(tile, row, column / 16);
    return scale * Format::level(code) + offset;
  }

  static TGRAPH_HOST_DEVICE affine scale_of(const byte* tile, int row, int group) {
    const byte* fine = tile + fine_offset + row * 16;
    const byte* coarse = tile + coarse_offset + row * scale_kind::coarse_bytes;
    return scale_kind::at([fine](int i) { return int{fine[i]}; }, [coarse](int i) { return int{coarse[i]}; }, group);
  }

 private:
  static TGRAPH_HOST_DEVICE std::uint32_t pack_codes(const tile_source& source, int lane, int lane_word) {
    const int row = lane / 4 + lane_word / (2 * bits) * 8;
    int first_step = lane_word % (2 * bits);
    int width = 8;
    for (; first_step >= 2 * (bits & width); width /= 2) first_step -= 2 * (bits & width);

    std::uint32_t word = 0;
    TGRAPH_ROLLED
    for (int step = first_step; step < 16; step += 2 * width) {
      const int column = lane % 4 * 64 + step * 4;
      const byte* block = source.block<Format>(row, column);
      for (int i = 0; block != nullptr && i < 4; ++i) {
        const int code = Format::code(block, column % Format::block_values / 16, column % 16 + i);
        const std::uint32_t plane = code >> (bits & (width - 1)) & ((1 << width) - 1);
        word |= plane << first_bit(width, step, i);
      }
    }
    return word;
  }

  static TGRAPH_HOST_DEVICE int scale_byte(const tile_source& source, int offset) {
    const bool is_fine = offset < coarse_offset;
    const int in_row = is_fine ? 16 : scale_kind::coarse_bytes;
    const int index = offset - (is_fine ? fine_offset : coarse_offset);
    const int in_block = in_row * Format::block_values / tile_columns;
    if (in_block == 0) return 0;
    const byte* block = source.block<Format>(index / in_row, index % in_row / in_block * Format::block_values);
    if (block == nullptr) return 0;
    return is_fine ? Format::fine(block, index % in_block) : Format::coarse(block, index % in_block);
  }
};

/// Each lane's `lane_share`, and then a half for each row. Words that do not fill a wide load follow those that do, and
/// the last may be half a word.
template <expanded_format Format> struct tile<Format> {
  using share = lane_share<Format>;
  static constexpr int whole_words = share::bytes / 4;
  static constexpr int wide_words = whole_words / 4 * 4;
  static constexpr int coarse_offset = 32 * share::bytes;
  static constexpr int bytes = coarse_offset + tile_rows * 2;

  static TGRAPH_HOST_DEVICE word read(const byte* tile, int lane, int index) {
    if (share::bytes % 4 != 0 && index == whole_words)
      return reinterpret_cast<const std::uint16_t*>(tile + 128 * index)[lane];
    return *reinterpret_cast<const word*>(
        tile + (index < wide_words ? lane_word_offset(lane, index) : 128 * index + 4 * lane));
  }

  /// What multiplies a row's levels and multipliers.
  static TGRAPH_HOST_DEVICE float row_scale(const byte* tile, int row) {
    return widen_half(reinterpret_cast<const std::uint16_t*>(tile + coarse_offset)[row]) * Format::scale_kind::unit;
  }

  static TGRAPH_HOST_DEVICE word pack(const tile_source& source, int index) {
    const bool is_wide = index < 32 * wide_words;
    const int parts = index < 32 * whole_words ? 1 : 2;
    word packed = 0;
    TGRAPH_ROLLED
    for (int part = 0; part < parts; ++part) {
      const int lane = is_wide ? index / 4 % 32 : index % 32 * parts + part;
      const int own = is_wide ? index / 128 * 4 + index % 4 : index / 32;
      packed |= (4 * index < coarse_offset ? pack_share(source, lane, own)
                                           : pack_half(source, 2 * index - coarse_offset / 2 + part))
                << 16 * part;
    }
    return packed;
  }

  static TGRAPH_HOST_DEVICE float value(const byte* tile, int row, int column) {
    const auto words = [&](int index) { return read(tile, row % 8 * 4 + column / 64, index); };
    const auto book = []([[maybe_unused]] word lows, [[maybe_unused]] word tops, [[maybe_unused]] int i) -> word {
      if constexpr (indexed_format<Format>)
        return Format::codebook::entries()[(lows >> 8 * i & 255) | (tops >> 8 * i & 255) << 8];
      return 0;
    };
    const int run = row / 8 * 2 + column / 32 % 2;
    return row_scale(tile, row) * share::multiplier(words, run, column / 16 % 2) *
           signed_byte_of(share::levels(words, run, column % 32 / 4, book), column % 4);
  }

 private:
  static TGRAPH_HOST_DEVICE word pack_share(const tile_source& source, int lane, int index) {
    return share::pack(index, [&](int lower) { return source.block<Format>(lane / 4 + 8 * lower, 0); }, lane % 4 * 64);
  }

  static TGRAPH_HOST_DEVICE word pack_half(const tile_source& source, int row) {
    const byte* block = source.block<Format>(row, 0);
    return block == nullptr ? 0 : Format::coarse(block, 0) | Format::coarse(block, 1) << 8;
  }
};

/// Sixteen rows of 128 bytes, whose 16-byte pieces are at their index xor the row's. Tensor cores read slabs as they
/// are.
inline constexpr int slab_bytes = tile_rows * 128;

/// Into some slabs that lie side by side.
TGRAPH_HOST_DEVICE constexpr int slab_offset(int row, int in_row) {
  return in_row / 128 * slab_bytes + row * 128 + (in_row % 128 ^ row % 8 * 16);
}

/// The reverse of that.
struct slab_place {
  int row;
  int in_row;

  TGRAPH_HOST_DEVICE explicit slab_place(int offset)
      : row(offset / 128 % tile_rows), in_row(offset / slab_bytes * 128 + (offset % 128 ^ row % 8 * 16)) {}
};

/// A step is row g's four values, and then row g + 8's.
template <> struct tile<f32> {
  static constexpr int bytes = tile_rows * tile_columns * sizeof(float);

  static TGRAPH_HOST_DEVICE std::uint32_t pack(const tile_source& source, int index) {
    const int lane = index / 4 % 32;
    const byte* from = source.block<f32>(lane / 4 + index / 128 % 2 * 8, lane % 4 * 64 + index / 256 * 4 + index % 4);
    return from == nullptr ? 0 : read_unaligned<std::uint32_t>(from);
  }

  /// Of a row's four values in a step and a quarter of the columns.
  static TGRAPH_HOST_DEVICE constexpr int offset(int row, int quarter, int step) {
    return 1024 * step + 64 * row + 16 * quarter;
  }

  static TGRAPH_HOST_DEVICE float value(const byte* tile, int row, int column) {
    return reinterpret_cast<const float*>(tile + offset(row, column / 64, column % 64 / 4))[column % 4];
  }
};

/// Four slabs. A step is two pieces of each row, with columns 0 and 2 of each lane and then 1 and 3, so that ldmatrix
/// gives an mma fragment.
template <float_format Format> struct tile<Format> {
  static constexpr int bytes = 4 * slab_bytes;

  static TGRAPH_HOST_DEVICE std::uint32_t pack(const tile_source& source, int index) {
    const slab_place own(4 * index);
    const auto read = [&](int i) -> std::uint32_t {
      const byte* from =
          source.block<Format>(own.row, own.in_row % 16 * 16 + own.in_row / 32 * 4 + own.in_row / 16 % 2 + i);
      return from == nullptr ? 0 : read_unaligned<std::uint16_t>(from);
    };
    return read(0) | read(2) << 16;
  }

  static TGRAPH_HOST_DEVICE float value(const byte* tile, int row, int column) {
    const int in_row = column % 64 / 4 * 32 + column % 2 * 16 + column / 64 * 4 + (column & 2);
    return Format::widen(*reinterpret_cast<const std::uint16_t*>(tile + slab_offset(row, in_row)));
  }
};

/// A slab of codes for each block, and then the blocks' scales: those of rows 0, 8, 1, 9 and so on.
template <> struct tile<fp8> {
  static constexpr int scales_offset = 2 * slab_bytes;
  static constexpr int bytes = scales_offset + 2 * tile_rows * sizeof(float);

  /// Where a column is in its row, and the reverse. The middle two of four change places, as in a fragment, and the
  /// second slab is twisted so that lanes do not collide in the banks.
  static TGRAPH_HOST_DEVICE constexpr int place(int column) {
    return (column ^ column / 128 * 32) ^ (column ^ column >> 1) % 2 * 3;
  }
  static TGRAPH_HOST_DEVICE constexpr int scale_offset(int row, int block) {
    return scales_offset + 64 * block + row % 8 * 8 + row / 8 * 4;
  }

  static TGRAPH_HOST_DEVICE std::uint32_t pack(const tile_source& source, int index) {
    const bool is_scale = 4 * index >= scales_offset;
    const slab_place own(4 * index);
    const byte* block = is_scale ? source.block<fp8>(index % 16 / 2 + index % 2 * 8, index / 16 % 2 * 128)
                                 : source.block<fp8>(own.row, own.in_row);
    if (block == nullptr) return 0;
    if (is_scale) return bits_of(fp8::scale(block));
    std::uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= std::uint32_t{fp8::codes(block)[place(own.in_row + i) % 128]} << 8 * i;
    return word;
  }

  static TGRAPH_HOST_DEVICE float value(const byte* tile, int row, int column) {
    return *reinterpret_cast<const float*>(tile + scale_offset(row, column / 128)) *
           widen_e4m3(tile[slab_offset(row, place(column))]);
  }
};

inline int tile_bytes(format_id format) {
  int bytes = 0;
  supported::visit(format, [&]<class Format>(Format) { bytes = tile<Format>::bytes; });
  return bytes;
}

inline std::size_t tiled_bytes(format_id format, std::size_t rows, std::size_t columns) {
  return divide_up(rows, tile_rows) * divide_up(columns, tile_columns) * tile_bytes(format);
}

}  // namespace tgraph::detail::formats
