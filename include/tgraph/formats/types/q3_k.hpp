#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 256 codes' top bits, their low 2 bits, 16 scales of 6 bits, then a half.
struct q3_k : quantised<format_id::q3_k, 3, scales::signed_byte>,
              codes_in<4, bit_field<32, 2, 32>, bit_field<0, 1, 32>> {
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) {
    return (field<4, 8>(block + 96, i) + 16 * field<2, 4>(block + 104, i) - 32) & 255;
  }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[108 + i]; }
};

}  // namespace tgraph::detail::formats
