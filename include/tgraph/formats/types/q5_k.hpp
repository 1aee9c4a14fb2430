#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 16 bytes of scales, 256 codes' top bits, then their low 4 bits.
struct q5_k : quantised<format_id::q5_k, 5, scales::six_bit> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return field<4, 32>(block + 48, group, i) + 16 * field<1, 32>(block + 16, group, i);
  }
};

}  // namespace tgraph::detail::formats
