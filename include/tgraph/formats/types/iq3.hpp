#pragma once

#include <tgraph/formats/codebooks/iq3.hpp>

namespace tgraph::detail::formats {

/// A half, 64 indices, then for every 32 values a word: four times seven signs, and a scale.
struct iq3_xxs : indexed<iq3_xxs, format_id::iq3_xxs, codebooks::iq3_xxs, flag_kind::even_parity, 32, 4> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) { return block[2 + entry]; }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) {
    return with_even_parity(nth<word>(block + 66, eighth / 4) >> eighth % 4 * 7);
  }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) { return block[69 + group / 2 * 4] >> 4; }
};

/// A half, 64 indices' low bytes, their top bits, 256 signs, then 8 scales.
struct iq3_s : indexed<iq3_s, format_id::iq3_s, codebooks::iq3_s, flag_kind::each_value, 32, 1> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) {
    return block[2 + entry] + 256 * field<1, 1>(block + 66, entry);
  }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) { return block[74 + eighth]; }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) { return field<4, 1>(block + 106, group / 2); }
};

}  // namespace tgraph::detail::formats
