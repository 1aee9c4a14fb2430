#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// Two halves, 32 codes' top bits, then their low 4 bits.
struct q5_1 : quantised<format_id::q5_1, 5, scales::half_and_offset> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return field<4, 16>(block + 8, group, i) + 16 * field<1, 1>(block + 4, group, i);
  }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[2 + i]; }
};

}  // namespace tgraph::detail::formats
