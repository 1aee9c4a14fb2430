#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 16 bytes of scales, then 256 codes of 4 bits.
struct q4_k : quantised<format_id::q4_k, 4, scales::six_bit>, codes_in<0, bit_field<16, 4, 32>> {};

}  // namespace tgraph::detail::formats
