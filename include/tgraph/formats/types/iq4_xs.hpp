#pragma once

#include <tgraph/formats/blocks.hpp>
#include <tgraph/formats/types/iq4_nl.hpp>

namespace tgraph::detail::formats {

/// A half, 8 scales of 6 bits, then 256 indices of IQ4_NL's levels.
struct iq4_xs : tabulated<format_id::iq4_xs, scales::signed_byte, iq4_nl::low_levels, iq4_nl::high_levels>,
                codes_in<0, bit_field<8, 4, 16>> {
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) {
    return (field<4, 1>(block + 4, i / 2) + 16 * field<2, 1>(block + 2, i / 2) - 32) & 255;
  }
};

}  // namespace tgraph::detail::formats
