#pragma once

// A weight format that GGUF does not have. It comes before any other header of tgraph.
#define TGRAPH_OWN_FORMAT_INFOS {tgraph::format_id{200}, "TERNARY", 32, 10}
#define TGRAPH_OWN_FORMATS ::ternary
#include <tgraph/formats/block_format.hpp>

/// A half, then 32 codes of two bits, each one more than its value.
struct ternary : tgraph::block_format<tgraph::format_id{200}, 2, tgraph::block_scales::half> {
  static TGRAPH_HOST_DEVICE int code(const std::uint8_t* block, int group, int i) {
    return (block[2 + 4 * group + i / 4] >> i % 4 * 2 & 3) - 1;
  }
};
