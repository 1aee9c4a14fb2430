#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, then 32 signed bytes.
struct q8_0 : quantised<format_id::q8_0, 8, scales::half> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    return static_cast<std::int8_t>(block[2 + 16 * group + i]);
  }
};

}  // namespace tgraph::detail::formats
