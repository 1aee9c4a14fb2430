#pragma once

// Weight formats that GGUF does not have. They come before any other header of tgraph.
#define TGRAPH_OWN_FORMAT_INFOS                                                           \
  {tgraph::format_id{200}, "TERNARY", 32, 10}, {tgraph::format_id{201}, "OCTAL", 32, 20}, \
      {tgraph::format_id{202}, "SIX_BIT", 32, 34}
#define TGRAPH_OWN_FORMATS ::ternary, ::octal, ::six_bit
#include <tgraph/formats/block_format.hpp>

/// A half, then 32 codes of two bits, each one more than its value.
struct ternary : tgraph::block_format<tgraph::format_id{200}, 2, tgraph::block_scales::half> {
  static TGRAPH_HOST_DEVICE int code(const std::uint8_t* block, int group, int i) {
    return (block[2 + 4 * group + i / 4] >> i % 4 * 2 & 3) - 1;
  }
};

/// Halves for the scale and the offset, then 32 nibbles with a code of three bits in each.
struct octal : tgraph::block_format<tgraph::format_id{201}, 3, tgraph::block_scales::half_and_offset> {
  static TGRAPH_HOST_DEVICE int code(const std::uint8_t* block, int group, int i) {
    return block[4 + 8 * group + i / 2] >> i % 2 * 4 & 7;
  }
};

/// A half, then 32 bytes with a code of six bits in each, 32 more than its value.
struct six_bit : tgraph::block_format<tgraph::format_id{202}, 6, tgraph::block_scales::half> {
  static TGRAPH_HOST_DEVICE int code(const std::uint8_t* block, int group, int i) {
    return block[2 + 16 * group + i] - 32;
  }
};
