#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 256 codes' low 4 bits, their top 2 bits, 16 signed scales, then a half.
struct q6_k : quantised<format_id::q6_k, 6, scales::signed_byte>,
              codes_in<32, bit_field<0, 4, 64>, bit_field<128, 2, 32>> {
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) { return block[192 + i]; }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[208 + i]; }
};

}  // namespace tgraph::detail::formats
