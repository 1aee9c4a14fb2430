#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 16 scales and minima, 256 codes of 2 bits, then two halves.
struct q2_k : quantised<format_id::q2_k, 2, scales::nibbles>, codes_in<0, bit_field<16, 2, 32>> {
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[80 + i]; }
};

}  // namespace tgraph::detail::formats
