#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, 32 codes' top bits, then their low 4 bits.
struct q5_0 : quantised<format_id::q5_0, 5, scales::half> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return field<4, 16>(block + 6, group, i) + 16 * field<1, 1>(block + 2, group, i) - 16;
  }
};

}  // namespace tgraph::detail::formats
