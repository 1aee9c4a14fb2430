#pragma once

#include <tgraph/cuda/device/warp.cuh>

namespace tgraph::gpu::detail {

/// A power of two that brings some values into the range of halves. It is one if they are well inside that already.
struct half_scale {
  int shift;

  /// `largest` is the bits of their largest magnitude.
  TGRAPH_DEVICE half_scale(word largest, int least_shift) {
    const int exponent = static_cast<int>(largest >> 23) - 127;
    const bool fits = (exponent >= -8 && exponent <= 14) || exponent == -127;
    shift = fits ? 0 : greater(exponent - 14, least_shift);
  }

  TGRAPH_DEVICE float factor() const { return __int_as_float((127 - shift) << 23); }
  TGRAPH_DEVICE float inverse() const { return __int_as_float((127 + shift) << 23); }
};

}  // namespace tgraph::gpu::detail
