#pragma once

#include <tgraph/formats/blocks.hpp>
#include <tgraph/formats/types/mxfp4.hpp>

namespace tgraph::detail::formats {

/// Four scales, then 64 of MXFP4's four-bit floats.
struct nvfp4 : tabulated<format_id::nvfp4, scales::e4m3, mxfp4::low_levels, mxfp4::high_levels> {
  static TGRAPH_HOST_DEVICE int code(const byte* block, int group, int i) { return field<4, 8>(block + 4, group, i); }
  /// As in llama.cpp, a scale has no sign, and the code for NaN means zero.
  static TGRAPH_HOST_DEVICE int fine(const byte* block, int i) { return block[i] == 127 ? 0 : block[i] & 127; }
};

}  // namespace tgraph::detail::formats
