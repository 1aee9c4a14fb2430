#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

// Both formats hold -1, 0, 1 and 2. Under a scale of the other sign, those are the signed codes of two bits.

/// A half, then 64 codes of 2 bits.
struct q2_0 : quantised<format_id::q2_0, 2, scales::half_for_every<64>> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return 1 - field<2, 1>(block + 2, group, i);
  }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[i] ^ i << 7; }
};

/// 256 codes of 2 bits, then a half.
struct tq2_0 : quantised<format_id::tq2_0, 2, scales::half_for_every<256>> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) { return 1 - field<2, 32>(block, group, i); }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[64 + i] ^ i << 7; }
};

}  // namespace tgraph::detail::formats
