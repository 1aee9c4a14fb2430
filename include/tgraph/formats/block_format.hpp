#pragma once

#include <tgraph/formats/blocks.hpp>

namespace tgraph {

/// How a block keeps its scales: `half` or `half_and_offset`.
namespace block_scales {
using detail::formats::scales::half;
using detail::formats::scales::half_and_offset;
}  // namespace block_scales

/// The base of a weight format whose blocks hold 32 values, each `scale * code + offset`. The block starts with the
/// scale, and then any offset, as halves. The format adds
///
///     static TGRAPH_HOST_DEVICE int code(const std::uint8_t* block, int group, int i);  // of value 16 * group + i
///
/// A code has `Bits` bits, and is signed unless there is an offset.
template <format_id Id, int Bits, class Scales> struct block_format : detail::formats::quantised<Id, Bits, Scales> {
  static_assert(find_format(Id)->block_values == 32, "tgraph: a block_format has blocks of 32 values");
  static_assert(Bits >= 2 && Bits <= 6, "tgraph: a block_format has codes of 2 to 6 bits");

  static TGRAPH_HOST_DEVICE int coarse(const std::uint8_t* block, int i) { return block[2 + i]; }
};

}  // namespace tgraph
