#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, then 128 bits that each choose it or its negative.
struct q1_0 : quantised<format_id::q1_0, 1, scales::plus_or_minus> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) { return field<1, 1>(block + 2, group, i); }
};

}  // namespace tgraph::detail::formats
