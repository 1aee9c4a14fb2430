#pragma once

#include <tgraph/base/portability.hpp>
#include <tgraph/formats/format_id.hpp>
#include <tgraph/formats/half.hpp>
#include <tgraph/formats/types/fp8.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

// Block encoders. They round as other GGUF tools do, so quantising at load gives the bytes of a published file.
namespace tgraph::detail {

inline constexpr std::size_t encoded_block_values = 32;
using float_block = std::span<const float, encoded_block_values>;

constexpr bool is_float(format_id format) {
  return format == format_id::f32 || format == format_id::f16 || format == format_id::bf16;
}

/// Fills `to` from F32, F16 or BF16 values at any alignment.
inline void widen_floats(format_id format, const byte* from, std::span<float> to) {
  const auto bits = [from](std::size_t index) { return read_unaligned<std::uint16_t>(from + 2 * index); };
  if (format == format_id::bf16) {
    for (std::size_t index = 0; index < to.size(); ++index) to[index] = widen_bfloat(bits(index));
  } else if (format == format_id::f16) {
    for (std::size_t index = 0; index < to.size(); ++index) to[index] = widen_half(bits(index));
  } else if (!to.empty()) {
    std::memcpy(to.data(), from, to.size_bytes());
  }
}

/// Compares bits, not floats: that vectorises, and a NaN wins instead of being passed over.
inline float largest_magnitude(std::span<const float> values) {
  std::uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, bits_of(value) & 0x7fffffffU);
  return float_from_bits(largest);
}

/// False if a half cannot hold the scale.
inline bool store_scale(float scale, byte* to) {
  const std::uint16_t bits = narrow_to_half(scale);
  std::memcpy(to, &bits, sizeof bits);
  return (bits & 0x7c00U) != 0x7c00U;
}

/// Never infinite. A scale this small is stored as zero anyway.
inline float inverse_scale(float scale) { return std::abs(scale) < 0x1p-126F ? 0 : 1 / scale; }

/// Writes 34 bytes, or returns false if a value is not finite or too large for the format.
inline bool encode_q8_0(float_block values, byte* to) {
  const float scale = largest_magnitude(values) / 127;
  if (!store_scale(scale, to)) return false;

  const float inverse = inverse_scale(scale);
  std::int8_t levels[encoded_block_values];
  for (std::size_t index = 0; index < values.size(); ++index) {
    const float scaled = values[index] * inverse;
    // Equals std::round, which does not vectorise: the constant is the float just below a half.
    levels[index] = static_cast<std::int8_t>(scaled + std::copysign(0x1.fffffep-2F, scaled));
  }
  std::memcpy(to + 2, levels, sizeof levels);
  return true;
}

/// Writes 18 bytes, or returns false if a value is not finite or too large for the format.
inline bool encode_q4_0(float_block values, byte* to) {
  const float largest = largest_magnitude(values);
  if (!std::isfinite(largest)) return false;

  // The levels run from -8 to 7, so the scale's sign is chosen to put the extreme value at -8.
  std::size_t extreme = 0;
  while (std::abs(values[extreme]) != largest) ++extreme;
  const float scale = values[extreme] / -8;
  if (!store_scale(scale, to)) return false;

  const float inverse = inverse_scale(scale);
  const auto level = [&](std::size_t index) { return std::min(15, static_cast<int>(values[index] * inverse + 8.5F)); };
  byte pairs[encoded_block_values / 2];
  for (std::size_t index = 0; index < sizeof pairs; ++index)
    pairs[index] = static_cast<byte>(level(index) | level(index + sizeof pairs) << 4);
  std::memcpy(to + 2, pairs, sizeof pairs);
  return true;
}

/// With one scale for the whole row, which tensor cores then need not stop for. False if a value is not finite.
inline bool encode_fp8_row(std::span<const float> values, byte* to) {
  using formats::fp8;
  const float scale = largest_magnitude(values) / formats::largest_e4m3;
  const float inverse = inverse_scale(scale);
  for (std::size_t first = 0; first < values.size(); first += fp8::block_values, to += fp8::block_bytes) {
    byte codes[fp8::block_values];
    for (std::size_t i = 0; i < sizeof codes; ++i) codes[i] = formats::narrow_to_e4m3(values[first + i] * inverse);
    fp8::write(scale, codes, to);
  }
  return std::isfinite(scale);
}

template <format_id Format, auto Encode> bool encode_blocks(std::span<const float> values, byte* to) {
  for (; !values.empty(); values = values.subspan(encoded_block_values), to += find_format(Format)->block_bytes)
    if (!Encode(values.first<encoded_block_values>(), to)) return false;
  return true;
}

using row_encoder = bool (*)(std::span<const float> values, byte* to);

/// Null for a format that has no encoder.
constexpr row_encoder find_encoder(format_id format) {
  using enum format_id;
  if (format == fp8) return encode_fp8_row;
  if (format == q8_0) return encode_blocks<q8_0, encode_q8_0>;
  return format == q4_0 ? encode_blocks<q4_0, encode_q4_0> : nullptr;
}

}  // namespace tgraph::detail
