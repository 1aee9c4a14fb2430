#pragma once

#include <tgraph/formats/format_id.hpp>
#include <tgraph/formats/half.hpp>
#include <tgraph/portability.hpp>

#include <concepts>

// What quantised formats are made of. Every 16 values are a group, in which value = scale * level(code) + offset.
//
// A format derives from `quantised` and says where a file's block keeps things:
//   code(block, group, i)   of value 16 * group + i
//   fine(block, i)          byte i of the scales that there are 16 bytes of for 256 values
//   coarse(block, i)        byte i of the others, if its kind of scales has any
namespace tgraph::detail::formats {

struct affine {
  float scale;
  float offset;
};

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

template <std::invocable<int> Bytes> TGRAPH_HOST_DEVICE std::uint16_t bits_at(Bytes bytes, int index) {
  return static_cast<std::uint16_t>(bytes(index) | bytes(index + 1) << 8);
}

template <std::invocable<int> Bytes> TGRAPH_HOST_DEVICE float half_at(Bytes bytes, int index) {
  return widen_half(bits_at(bytes, index));
}

/// The kinds of scales. Those without offsets go with signed codes.
namespace scales {

/// A half for every 32 values.
struct half {
  static constexpr int coarse_bytes = 0;
  static constexpr bool has_offsets = false;
  static TGRAPH_HOST_DEVICE affine at(auto fine, auto /*coarse*/, int group) { return {half_at(fine, group & ~1), 0}; }
};

/// A bfloat for every 32 values.
struct bfloat : half {
  static TGRAPH_HOST_DEVICE affine at(auto fine, auto /*coarse*/, int group) {
    return {widen_bfloat(bits_at(fine, group & ~1)), 0};
  }
};

/// Two halves for every 32 values.
struct half_and_offset {
  static constexpr int coarse_bytes = 16;
  static constexpr bool has_offsets = true;
  static TGRAPH_HOST_DEVICE affine at(auto fine, auto coarse, int group) {
    return {half_at(fine, group & ~1), half_at(coarse, group & ~1)};
  }
};

/// A signed byte for each group, under one half.
struct signed_byte {
  static constexpr int coarse_bytes = 2;
  static constexpr bool has_offsets = false;
  static TGRAPH_HOST_DEVICE affine at(auto fine, auto coarse, int group) {
    return {half_at(coarse, 0) * static_cast<std::int8_t>(fine(group)), 0};
  }
};

/// A four-bit scale and minimum for each group, under two halves.
struct nibbles {
  static constexpr int coarse_bytes = 4;
  static constexpr bool has_offsets = true;
  static TGRAPH_HOST_DEVICE affine at(auto fine, auto coarse, int group) {
    return {half_at(coarse, 0) * (fine(group) & 15), -half_at(coarse, 2) * (fine(group) >> 4)};
  }
};

/// Two halves, and then a six-bit scale and minimum for every 32 values.
struct six_bit {
  static constexpr int coarse_bytes = 0;
  static constexpr bool has_offsets = true;
  static TGRAPH_HOST_DEVICE affine at(auto fine, auto /*coarse*/, int group) {
    const int run = group / 2;
    const int scale = run < 4 ? fine(4 + run) & 63 : (fine(8 + run) & 15) | fine(run) >> 6 << 4;
    const int minimum = run < 4 ? fine(8 + run) & 63 : fine(8 + run) >> 4 | fine(4 + run) >> 6 << 4;
    return {half_at(fine, 0) * scale, -half_at(fine, 2) * minimum};
  }
};

}  // namespace scales

struct any_quantised {};

template <format_id Id, int Bits, class Scales> struct quantised : any_quantised {
  static constexpr format_id id = Id;
  static constexpr int block_values = find_format(Id)->block_values;
  static constexpr int block_bytes = find_format(Id)->block_bytes;
  static constexpr int bits = Bits;
  static constexpr bool has_levels = false;
  using scale_kind = Scales;

  static TGRAPH_HOST_DEVICE int level(int code) { return code; }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) { return block[i]; }
  static TGRAPH_HOST_DEVICE int coarse(const byte* /*block*/, int /*i*/) { return 0; }
};

/// Four-bit codes that index 16 signed bytes, given eight to a word with the first lowest.
template <format_id Id, class Scales, std::uint64_t Low, std::uint64_t High>
struct tabulated : quantised<Id, 4, Scales> {
  static constexpr bool has_levels = true;
  static constexpr std::uint64_t low_levels = Low;
  static constexpr std::uint64_t high_levels = High;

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
concept quantised_format = std::derived_from<T, any_quantised>;

template <quantised_format Format> TGRAPH_HOST_DEVICE affine scale_in_block(const byte* block, int group) {
  return Format::scale_kind::at([block](int i) { return Format::fine(block, i); },
                                [block](int i) { return Format::coarse(block, i); }, group);
}

}  // namespace tgraph::detail::formats
