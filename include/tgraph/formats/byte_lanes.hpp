#pragma once

#include <tgraph/base/portability.hpp>

#include <cstdint>

// Arithmetic on the four bytes of a word at once. The host has it too, so that it can check the GPU's decoders.
namespace tgraph::detail::formats {

using word = std::uint32_t;

TGRAPH_HOST_DEVICE constexpr word in_each_byte(word value) { return value * 0x01010101U; }

/// PTX's prmt. Nibble `i` of `selectors` picks byte `i` from the eight of `low` and `high`, or with its top bit set,
/// eight copies of that byte's sign.
TGRAPH_HOST_DEVICE word permute_bytes(word low, word high, word selectors) {
  word picked = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selectors));
#else
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const word one = ((selectors & 4) != 0 ? high : low) >> (selectors & 3) * 8 & 255;
    picked |= ((selectors & 8) != 0 ? (one >> 7) * 255 : one) << 8 * i;
  }
#endif
  return picked;
}

/// 255 in each byte whose top bit is set.
TGRAPH_HOST_DEVICE word spread_signs(word bytes) { return permute_bytes(bytes, 0, 0xba98); }

TGRAPH_HOST_DEVICE int signed_byte_of(std::uint64_t bytes, int index) {
  return static_cast<std::int8_t>(bytes >> 8 * index);
}

}  // namespace tgraph::detail::formats
