#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, then 32 codes of 4 bits.
struct q4_0 : quantised<format_id::q4_0, 4, scales::half>, codes_in<8, bit_field<2, 4, 16>> {};

}  // namespace tgraph::detail::formats
