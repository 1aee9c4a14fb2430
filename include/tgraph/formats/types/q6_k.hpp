#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 256 codes' low 4 bits, their top 2 bits, 16 signed scales, then a half.
struct q6_k : quantised<format_id::q6_k, 6, scales::signed_byte> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return field<4, 64>(block, group, i) + 16 * field<2, 32>(block + 128, group, i) - 32;
  }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) { return block[192 + i]; }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[208 + i]; }
};

}  // namespace tgraph::detail::formats
