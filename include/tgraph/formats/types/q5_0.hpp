#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// A half, 32 codes' top bits, then their low 4 bits.
struct q5_0 : quantised<format_id::q5_0, 5, scales::half>, codes_in<16, bit_field<6, 4, 16>, bit_field<2, 1, 1>> {};

}  // namespace tgraph::detail::formats
