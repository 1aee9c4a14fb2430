#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph::detail::formats {

/// 16 bytes of scales, 256 codes' top bits, then their low 4 bits.
struct q5_k : quantised<format_id::q5_k, 5, scales::six_bit>,
              codes_in<0, bit_field<48, 4, 32>, bit_field<16, 1, 32>> {};

}  // namespace tgraph::detail::formats
