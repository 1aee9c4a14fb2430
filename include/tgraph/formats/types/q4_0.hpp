#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, then 32 codes of 4 bits.
struct q4_0 : quantised<format_id::q4_0, 4, scales::half> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return field<4, 16>(block + 2, group, i) - 8;
  }
};

}  // namespace tgraph::detail::formats
