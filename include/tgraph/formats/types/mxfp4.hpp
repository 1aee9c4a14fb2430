#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// An exponent, then 32 four-bit floats. The levels are doubled, so the scale is `2^(exponent - 128)`.
struct mxfp4 : tabulated<format_id::mxfp4, scales::bfloat, levels(0, 1, 2, 3, 4, 6, 8, 12),
                         levels(0, -1, -2, -3, -4, -6, -8, -12)>,
               codes_in<0, bit_field<1, 4, 16>> {
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) {
    return (block[0] < 2 ? 32 << block[0] : (block[0] - 1) << 7) >> 8 * i & 255;
  }
};

}  // namespace tgraph::detail::formats
