#pragma once

#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/formats/types/fp8.hpp>

// Conversions of 8-bit floats, which are instructions from sm_89 on.
namespace tgraph::gpu::detail {

/// The low byte of each half of a word, as halves that are 256 times too small.
TGRAPH_DEVICE __half2 small_halves_of_e4m3(word pair) {
  const word shifted = (pair & 0x00ff00ff) << 7;
  return pair_from_bits(shifted + (shifted & 0x40004000));  // The carry moves the sign to the top.
}

/// The first two bytes of a word, or the last.
TGRAPH_DEVICE __half2 halves_of_e4m3(word four, bool are_last) {
#if __CUDA_ARCH__ >= 890
  word pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<std::uint16_t>(are_last ? four >> 16 : four)));
  return pair_from_bits(pair);
#else
  return __hmul2(small_halves_of_e4m3(__byte_perm(four, 0, are_last ? 0x4342 : 0x4140)), __float2half2_rn(256));
#endif
}

/// Saturates.
TGRAPH_DEVICE word pack_e4m3(float4 x) {
#if __CUDA_ARCH__ >= 890
  word four;
  asm("{.reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; "
      "mov.b32 %0, {low, high};}"
      : "=r"(four)
      : "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w));
  return four;
#else
  const auto one = [](float value) { return word{formats::narrow_to_e4m3(value)}; };
  return one(x.x) | one(x.y) << 8 | one(x.z) << 16 | one(x.w) << 24;
#endif
}

}  // namespace tgraph::gpu::detail
