#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, then 32 indices of uneven levels.
struct iq4_nl : tabulated<format_id::iq4_nl, scales::half, levels(-127, -104, -83, -65, -49, -35, -22, -10),
                          levels(1, 13, 25, 38, 53, 69, 89, 113)>,
                codes_in<0, bit_field<2, 4, 16>> {};

}  // namespace tgraph::detail::formats
