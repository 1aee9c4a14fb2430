#pragma once

#include <tgraph/formats/codebooks/iq2.hpp>

namespace tgraph::detail::formats {

/// A half, then for every 32 values four indices and a word: four times seven signs, and a scale.
struct iq2_xxs : indexed<iq2_xxs, format_id::iq2_xxs, codebooks::iq2_xxs, flag_kind::even_parity, 32, 8> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) { return block[2 + entry / 4 * 8 + entry % 4]; }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) {
    return with_even_parity(nth<word>(block + 6, eighth / 4 * 2) >> eighth % 4 * 7);
  }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) { return block[9 + group / 2 * 8] >> 4; }
};

/// A half, 32 indices of 9 bits with seven signs each, then 16 scales.
struct iq2_xs : indexed<iq2_xs, format_id::iq2_xs, codebooks::iq2_xs, flag_kind::even_parity, 16, 8> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) {
    return nth<std::uint16_t>(block + 2, entry) & 511;
  }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) {
    return with_even_parity(block[3 + 2 * eighth] >> 1);
  }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) { return field<4, 1>(block + 66, group); }
};

/// A half, 32 indices' low bytes, 256 signs, the indices' top two bits, then 16 scales.
struct iq2_s : indexed<iq2_s, format_id::iq2_s, codebooks::iq2_s, flag_kind::each_value, 16, 8> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) {
    return block[2 + entry] + 256 * field<2, 1>(block + 66, entry);
  }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) { return block[34 + eighth]; }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) { return field<4, 1>(block + 74, group); }
};

}  // namespace tgraph::detail::formats
