#pragma once

#include <tgraph/base/portability.hpp>
#include <tgraph/formats/format_id.hpp>
#include <tgraph/formats/half.hpp>

#include <concepts>

// What quantised formats are made of. Every 16 values are a group, in which value = scale * level(code) + offset.
//
// A format derives from `quantised` and says where a file's block keeps things:
//   code(block, group, i)   of value 16 * group + i, which it may inherit from `codes_in`
//   fine(block, i)          byte i of the scales that there are 16 bytes of for 256 values
//   coarse(block, i)        byte i of the others, if its kind of scales has any; by default the block starts with them
namespace tgraph::detail::formats {

/// A `Real` is a float, or a symbol that prints the scales' formula into a shader.
template <class Real> struct affine_of {
  Real scale;
  Real offset;
};
using affine = affine_of<float>;

/// Number `index` of `Width`-bit numbers. A run of `Run` bytes holds their lowest bits first, then the next, and so on.
template <int Width, int Run> TGRAPH_HOST_DEVICE int field(const byte* bytes, unsigned index) {
  constexpr unsigned in_run = Run * 8 / Width;
  return bytes[index / in_run * Run + index % Run] >> (index % in_run / Run * Width) & ((1 << Width) - 1);
}

/// `field(bytes, 16 * group + i)`, in a form that vectorises over `i`.
template <int Width, int Run> TGRAPH_HOST_DEVICE int field(const byte* bytes, int group, int i) {
  if constexpr (Run % 16 == 0) return field<Width, Run>(bytes + i, 16 * group);
  return field<Width, Run>(bytes, 16 * group + i);
}

/// Some bits of each of a block's codes: a `field` that starts at byte `Start`.
template <int Start, int Width, int Run> struct bit_field {
  static constexpr int start = Start;
  static constexpr int width = Width;
  static constexpr int run = Run;

  static TGRAPH_HOST_DEVICE int at(const byte* block, int group, int i) {
    return field<Width, Run>(block + Start, group, i);
  }
};

/// Gives `code` to a format whose codes are the bits of `Low`, under those of any `High`, less `Bias`. The CPU reads
/// such codes a vector at a time.
template <int Bias, class Low, class... High> struct codes_in {
  static constexpr int bias = Bias;

  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return (Low::at(block, group, i) + ... + (High::at(block, group, i) << Low::width)) - Bias;
  }
};

template <std::unsigned_integral Number> TGRAPH_HOST_DEVICE Number nth(const byte* numbers, int index) {
  return read_unaligned<Number>(numbers + index * sizeof(Number));
}

template <std::invocable<int> Bytes> TGRAPH_HOST_DEVICE std::uint16_t bits_at(Bytes bytes, int index) {
  return static_cast<std::uint16_t>(bytes(index) | bytes(index + 1) << 8);
}

template <std::invocable<int> Bytes> TGRAPH_HOST_DEVICE float half_at(Bytes bytes, int index) {
  return widen_half(bits_at(bytes, index));
}

template <std::invocable<int> Bytes> TGRAPH_HOST_DEVICE std::int8_t signed_at(Bytes bytes, int index) {
  return static_cast<std::int8_t>(bytes(index));
}

/// The kinds of scales. Those without offsets go with signed codes.
namespace scales {

/// A half for every 32 values.
struct half {
  static constexpr int coarse_bytes = 0;
  static constexpr bool has_offsets = false;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto /*coarse*/, int group) {
    return {half_at(fine, group & ~1), 0};
  }
};

/// A bfloat for every 32 values.
struct bfloat : half {
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto /*coarse*/, int group) {
    return {widen_bfloat(bits_at(fine, group & ~1)), 0};
  }
};

/// Two halves for every 32 values.
struct half_and_offset {
  static constexpr int coarse_bytes = 16;
  static constexpr bool has_offsets = true;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto coarse, int group) {
    return {half_at(fine, group & ~1), half_at(coarse, group & ~1)};
  }
};

/// A signed byte for each group, under one half.
struct signed_byte {
  static constexpr int coarse_bytes = 2;
  static constexpr bool has_offsets = false;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto coarse, int group) {
    return {half_at(coarse, 0) * signed_at(fine, group), 0};
  }
};

/// A four-bit scale and minimum for each group, under two halves.
struct nibbles {
  static constexpr int coarse_bytes = 4;
  static constexpr bool has_offsets = true;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto coarse, int group) {
    return {half_at(coarse, 0) * (fine(group) & 15), -half_at(coarse, 2) * (fine(group) >> 4)};
  }
};

/// Two halves, and then a six-bit scale and minimum for every 32 values.
struct six_bit {
  static constexpr int coarse_bytes = 0;
  static constexpr bool has_offsets = true;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto /*coarse*/, int group) {
    const int run = group / 2;
    const auto scale = run < 4 ? fine(4 + run) & 63 : (fine(8 + run) & 15) | fine(run) >> 6 << 4;
    const auto minimum = run < 4 ? fine(8 + run) & 63 : fine(8 + run) >> 4 | fine(4 + run) >> 6 << 4;
    return {half_at(fine, 0) * scale, -half_at(fine, 2) * minimum};
  }
};

/// An eight-bit float for each group.
struct e4m3 {
  /// Its bits are those of a half that is 256 times too small, and the levels that go with it are doubled.
  static constexpr float unit = 128;
  static constexpr int coarse_bytes = 0;
  static constexpr bool has_offsets = false;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto /*coarse*/, int group) {
    return {widen_half(fine(group) << 7) * unit, 0};
  }
};

/// A half for every `Values`, and no fine bytes.
template <int Values> struct half_for_every {
  static constexpr int values = Values;
  static constexpr int coarse_bytes = 2 * 256 / Values;
  static constexpr bool has_offsets = false;
  static constexpr float unit = 1;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto /*fine*/, auto coarse, int group) {
    return {half_at(coarse, group / (Values / 16) * 2), 0};
  }
};

/// For codes of one bit.
struct plus_or_minus : half_for_every<128> {
  static constexpr bool has_offsets = true;
  template <class Real = float> static TGRAPH_HOST_DEVICE affine_of<Real> at(auto fine, auto coarse, int group) {
    const Real size = half_for_every::at<Real>(fine, coarse, group).scale;
    return {2 * size, -size};
  }
};

/// One scale serves all of a lane's 64 columns.
template <class Kind>
concept only_coarse = Kind::values >= 64;

/// Each group has a scale of its own.
template <class Kind>
concept by_group = std::same_as<Kind, signed_byte> || std::same_as<Kind, nibbles> || std::same_as<Kind, e4m3>;

}  // namespace scales

struct any_compressed {};

/// Any format whose blocks are codes and scales.
template <format_id Id, class Scales> struct compressed : any_compressed {
  static constexpr format_id id = Id;
  static constexpr int block_values = find_format(Id)->block_values;
  static constexpr int block_bytes = find_format(Id)->block_bytes;
  using scale_kind = Scales;

  static TGRAPH_HOST_DEVICE int level(int code) { return code; }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) { return block[i]; }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[i]; }
};

/// Each value has a code of `Bits` bits.
template <format_id Id, int Bits, class Scales> struct quantised : compressed<Id, Scales> {
  static constexpr int bits = Bits;
  static constexpr bool has_levels = false;
};

constexpr std::uint64_t negate_bytes(std::uint64_t bytes) {
  std::uint64_t negated = 0;
  for (int bit = 0; bit < 64; bit += 8) negated |= (-(bytes >> bit) & 255) << bit;
  return negated;
}

/// Four-bit codes that index 16 signed bytes, given eight to a word with the first lowest. One word has none that is
/// negative, and the other none that is positive.
template <format_id Id, class Scales, std::uint64_t Low, std::uint64_t High>
struct tabulated : quantised<Id, 4, Scales> {
  static constexpr bool has_levels = true;
  static constexpr std::uint64_t low_levels = Low;
  static constexpr std::uint64_t high_levels = High;

  static constexpr bool is_low_negative = (Low & 0x8080808080808080) != 0;
  static constexpr std::uint64_t positive_levels = is_low_negative ? High : Low;
  static constexpr std::uint64_t negated_levels = negate_bytes(is_low_negative ? Low : High);
  static_assert(((positive_levels | negated_levels) & 0x8080808080808080) == 0);

  static TGRAPH_HOST_DEVICE int level(int code) {
    return static_cast<std::int8_t>(((code & 8) != 0 ? High : Low) >> (code & 7) * 8);
  }
};

template <std::same_as<int>... Level> constexpr std::uint64_t levels(Level... level) {
  std::uint64_t word = 0;
  ((word = word >> 8 | static_cast<std::uint64_t>(level & 255) << 56), ...);
  return word;
}

template <class T>
concept compressed_format = std::derived_from<T, any_compressed>;

template <class T>
concept quantised_format = compressed_format<T> && requires { T::bits; };

/// Its values share their bits, so a GPU expands them to signed bytes first.
template <class T>
concept expanded_format = compressed_format<T> && !quantised_format<T>;

template <compressed_format Format> TGRAPH_HOST_DEVICE affine scale_in_block(const byte* block, int group) {
  return Format::scale_kind::at([block](int i) { return Format::fine(block, i); },
                                [block](int i) { return Format::coarse(block, i); }, group);
}

}  // namespace tgraph::detail::formats
