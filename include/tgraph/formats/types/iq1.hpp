#pragma once

#include <tgraph/formats/codebooks/iq1.hpp>

namespace tgraph::detail::formats {

/// A half, 32 indices' low bytes, then for every 32 values 16 bits: four indices' tops, a scale and a flag.
struct iq1_s : indexed<iq1_s, format_id::iq1_s, codebooks::iq1, flag_kind::each_run, 32, 8> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) {
    return block[2 + entry] + 256 * (of_run(block, entry / 4) >> entry % 4 * 3 & 7);
  }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) { return (of_run(block, eighth / 4) >> 15) * 255; }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) { return of_run(block, group / 2) >> 12 & 7; }

 private:
  static TGRAPH_HOST_DEVICE int of_run(const byte* block, int run) { return nth<std::uint16_t>(block + 34, run); }
};

/// 32 indices' low bytes, a nibble each for their tops and a flag, then for every 64 values 16 bits: four scales, and
/// a nibble of the block's half.
struct iq1_m : indexed<iq1_m, format_id::iq1_m, codebooks::iq1, flag_kind::each_entry, 16, 8> {
  static TGRAPH_HOST_DEVICE int index(const byte* block, int entry) {
    return block[entry] + 256 * (field<4, 1>(block + 32, entry) & 7);
  }
  static TGRAPH_HOST_DEVICE int flags(const byte* block, int eighth) {
    return (field<4, 1>(block + 32, eighth) >> 3) * 255;
  }
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int group) {
    return nth<std::uint16_t>(block + 48, group / 4) >> group % 4 * 3 & 7;
  }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) {
    return block[49 + 4 * i] >> 4 | (block[51 + 4 * i] & 0xf0);
  }
};

}  // namespace tgraph::detail::formats
