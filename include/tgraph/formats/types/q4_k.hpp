#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 16 bytes of scales, then 256 codes of 4 bits.
struct q4_k : quantised<format_id::q4_k, 4, scales::six_bit> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) { return field<4, 32>(block + 16, group, i); }
};

}  // namespace tgraph::detail::formats
