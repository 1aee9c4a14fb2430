#pragma once

#include <tgraph/formats/format_id.hpp>
#include <tgraph/formats/half.hpp>

#include <concepts>

namespace tgraph::detail::formats {

inline constexpr float largest_e4m3 = 448;

/// The two codes for NaN never occur in a block.
TGRAPH_HOST_DEVICE float widen_e4m3(byte code) {
  const float small = float_from_bits((static_cast<std::uint32_t>(code & 127) << 20) + (120U << 23));
  const float magnitude = (code & 0x78) == 0 ? 2 * small - 0x1p-6F : small;
  return float_from_bits(bits_of(magnitude) | static_cast<std::uint32_t>(code & 128) << 24);
}

/// Rounds to nearest, ties to even, and saturates.
TGRAPH_HOST_DEVICE byte narrow_to_e4m3(float value) {
  const std::uint32_t magnitude = lesser(bits_of(value) & 0x7fffffffU, bits_of(largest_e4m3));
  const std::uint32_t subnormal = bits_of(float_from_bits(magnitude) + 0x1p14F) - bits_of(0x1p14F);
  const std::uint32_t normal = (magnitude - (120U << 23) + 0x7ffff + (magnitude >> 20 & 1)) >> 20;
  return static_cast<byte>((bits_of(value) >> 24 & 128) | (magnitude < bits_of(0x1p-6F) ? subnormal : normal));
}

/// A float, and then 128 values in E4M3, which it scales. That holds a folder's FP8 exactly, by block or by channel.
struct fp8 {
  static constexpr format_id id = format_id::fp8;
  static constexpr int block_values = 128;
  static constexpr int block_bytes = 132;

  static TGRAPH_HOST_DEVICE float scale(const byte* block) { return read_unaligned<float>(block); }
  static TGRAPH_HOST_DEVICE const byte* codes(const byte* block) { return block + sizeof(float); }

  static void write(float scale, const byte* codes, byte* to) {
    std::memcpy(to, &scale, sizeof scale);
    std::memcpy(to + sizeof scale, codes, block_values);
  }
};

template <class T>
concept fp8_format = std::same_as<T, fp8>;

}  // namespace tgraph::detail::formats
