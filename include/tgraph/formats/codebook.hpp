#pragma once

#include <tgraph/formats/blocks.hpp>
#include <tgraph/formats/byte_lanes.hpp>

#include <bit>

// Formats whose codes index a table of short vectors. Each value also has a flag, which is usually its sign.
//
// Such a format derives from `indexed` and says where a file's block keeps things:
//   index(block, entry)     into the codebook
//   flags(block, eighth)    a bit for each of eight values
//   fine(block, group)      the small scale s of 16 values, which are multiplied by 2s + 1
namespace tgraph::detail::formats {

namespace codebooks {

/// An entry is four magnitudes, a byte each.
template <int Size, bool AreOdd = false> struct of_bytes {
  using entry_type = std::uint32_t;
  static constexpr int size = Size;
  static constexpr int entry_values = 4;
  static constexpr bool are_odd = AreOdd;

  static TGRAPH_HOST_DEVICE int level(word entry, int i, bool is_flagged) {
    return is_flagged ? -signed_byte_of(entry, i) : signed_byte_of(entry, i);
  }
};

/// An entry is eight digits of two bits: the first four low in each nibble, and the last four high. A digit, plus 4 if
/// it is flagged, picks one of eight levels.
template <int Size, std::uint64_t Levels> struct of_digits {
  using entry_type = std::uint16_t;
  static constexpr int size = Size;
  static constexpr int entry_values = 8;
  static constexpr std::uint64_t all_levels = Levels;

  static TGRAPH_HOST_DEVICE int level(word entry, int i, bool is_flagged) {
    return signed_byte_of(Levels, static_cast<int>(entry >> (i % 4 * 4 + i / 4 * 2) & 3) + (is_flagged ? 4 : 0));
  }
};

}  // namespace codebooks

/// How many flags a format stores.
enum class flag_kind {
  each_value,
  even_parity,  ///< Seven for eight values. The last makes the count even.
  each_entry,
  each_run,  ///< One for 32 values.
};

/// The eight flags that the low seven bits stand for.
TGRAPH_HOST_DEVICE int with_even_parity(word flags) {
  flags &= 127;
  const word folded = (flags ^ flags >> 4) & 15;
  return static_cast<int>(flags | (0x6996U >> folded & 1) << 7);
}

namespace scales {

/// An odd number for each group, times one half, over `Divisor`.
template <int Divisor> struct odd_multiple {
  static constexpr bool has_offsets = false;
  static constexpr float unit = 1.0F / Divisor;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto coarse, int group) {
    return {half_at(coarse, 0) * unit * (2 * fine(group) + 1), 0};
  }
};

}  // namespace scales

struct any_indexed {};

/// `ScaleValues` values share a small scale.
template <class Format, format_id Id, class Codebook, flag_kind Flags, int ScaleValues, int Divisor>
struct indexed : compressed<Id, scales::odd_multiple<Divisor>>, any_indexed {
  using codebook = Codebook;
  static constexpr flag_kind flag_layout = Flags;
  static constexpr int scale_values = ScaleValues;
  static constexpr int index_bits = std::bit_width(unsigned{Codebook::size - 1});

  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    const int column = 16 * group + i;
    return Codebook::level(Codebook::entries()[Format::index(block, column / Codebook::entry_values)],
                           column % Codebook::entry_values, (Format::flags(block, column / 8) >> column % 8 & 1) != 0);
  }
};

template <class T>
concept indexed_format = compressed_format<T> && std::derived_from<T, any_indexed>;

template <class Format, class Book>
concept indexes = std::same_as<typename Format::codebook, Book>;

}  // namespace tgraph::detail::formats
