#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// Two halves, 32 codes' top bits, then their low 4 bits.
struct q5_1 : quantised<format_id::q5_1, 5, scales::half_and_offset>,
              codes_in<0, bit_field<8, 4, 16>, bit_field<4, 1, 1>> {
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[2 + i]; }
};

}  // namespace tgraph::detail::formats
