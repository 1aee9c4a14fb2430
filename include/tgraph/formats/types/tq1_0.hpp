#pragma once

#include <tgraph/formats/blocks.hpp>
#include <tgraph/formats/byte_lanes.hpp>

namespace tgraph::detail::formats {

/// Runs of 32, 16 and 4 bytes, then a half. A byte is a fraction of 256 with five digits in base 3, or in the last run
/// four. A run holds its bytes' first digits, then their second, and so on.
struct tq1_0 : compressed<format_id::tq1_0, scales::half_for_every<256>> {
  static constexpr int scale_values = 32;

  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) {
    if (group < 10) return digit(block[group % 2 * 16 + i], group / 2) - 1;
    return (group < 15 ? digit(block[32 + i], group - 10) : digit(block[48 + i % 4], i / 4)) - 1;
  }
  static TGRAPH_HOST_DEVICE int coarse(const byte* block, int i) { return block[52 + i]; }

  static TGRAPH_HOST_DEVICE word power_of_three(int exponent) {
    return static_cast<word>(0xf3511b090301ULL >> 8 * exponent & 255);
  }

 private:
  static TGRAPH_HOST_DEVICE int digit(word fraction, int place) {
    return static_cast<int>(3 * (fraction * power_of_three(place) & 255) >> 8);
  }
};

}  // namespace tgraph::detail::formats
