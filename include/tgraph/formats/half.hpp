#pragma once

#include <tgraph/base/portability.hpp>

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

// 16-bit floats as plain bits, so that host code needs no CUDA header.
namespace tgraph::detail {

/// Reads a value at any alignment.
template <class T> TGRAPH_HOST_DEVICE T read_unaligned(const void* from) {
  T value;
  memcpy(&value, from, sizeof value);
  return value;
}

TGRAPH_HOST_DEVICE float float_from_bits(std::uint32_t bits) { return read_unaligned<float>(&bits); }
TGRAPH_HOST_DEVICE std::uint32_t bits_of(float value) { return read_unaligned<std::uint32_t>(&value); }

TGRAPH_HOST_DEVICE float widen_bfloat(std::uint16_t bits) { return float_from_bits(std::uint32_t{bits} << 16); }

TGRAPH_HOST_DEVICE float widen_half(std::uint16_t bits) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(bits));
#else
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7fffU;
  if (magnitude < 0x400) return float_from_bits(sign | bits_of(static_cast<float>(magnitude) * 0x1p-24F));
  const std::uint32_t bias = magnitude < 0x7c00 ? 112 : 224;  // Infinity and NaN keep an all-ones exponent.
  return float_from_bits(sign | ((magnitude << 13) + (bias << 23)));
#endif
}

/// Rounds to nearest, ties to even.
TGRAPH_HOST_DEVICE std::uint16_t narrow_to_half(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const std::uint32_t sign = bits_of(value) >> 16 & 0x8000U;
  const std::uint32_t magnitude = bits_of(value) & 0x7fffffffU;
  std::uint32_t result = 0;
  if (magnitude >= bits_of(65536.0F)) {
    result = magnitude > 0x7f800000U ? 0x7e00 : 0x7c00;
  } else if (magnitude < bits_of(0x1p-14F)) {  // Adding a half leaves exactly a subnormal's bits in the mantissa.
    result = bits_of(float_from_bits(magnitude) + 0.5F) - bits_of(0.5F);
  } else {
    result = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  }
  return static_cast<std::uint16_t>(sign | result);
#endif
}

/// Rounds to nearest, ties to even.
TGRAPH_HOST_DEVICE std::uint16_t narrow_to_bfloat(float value) {
  const std::uint32_t bits = bits_of(value);
  return static_cast<std::uint16_t>((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0
                                                                       : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/// Keeps a NaN.
TGRAPH_HOST_DEVICE float clamp_to_half(float value) { return lesser(greater(value, -65504.0F), 65504.0F); }

TGRAPH_HOST_DEVICE float read_half(const byte* from) { return widen_half(read_unaligned<std::uint16_t>(from)); }

}  // namespace tgraph::detail
