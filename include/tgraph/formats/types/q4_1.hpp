#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// Two halves, then 32 codes of 4 bits.
struct q4_1 : quantised<format_id::q4_1, 4, scales::half_and_offset>, codes_in<0, bit_field<4, 4, 16>> {
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[2 + i]; }
};

}  // namespace tgraph::detail::formats
