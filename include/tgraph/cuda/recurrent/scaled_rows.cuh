#pragma once

#include <tgraph/cuda/device/tiles.cuh>

namespace tgraph::gpu::detail {

using float_square = register_tile<float, 16>;

/// Sixteen rows as halves, each with a scale of its own, so that they have the range of floats.
template <int Squares> struct scaled_rows {
  register_tile<__half, 16> halves[Squares];
  float scales[2];  ///< Of this lane's upper and lower rows.

  /// Each row's largest magnitude becomes `top`.
  TGRAPH_DEVICE explicit scaled_rows(float_square (&rows)[Squares], float top = 0x1p14F) : scales{1e-30F, 1e-30F} {
    TGRAPH_UNROLL
    for (float_square& each : rows)
      each.for_each(
          [&](float value, int lower, int /*column*/) { scales[lower] = fmaxf(scales[lower], fabsf(value)); });
    TGRAPH_UNROLL
    for (float& scale : scales) scale = warp_max<1, 2>(scale) * (1 / top);
    const row_values factors{{reciprocal(scales[0]), reciprocal(scales[1])}};
    TGRAPH_UNROLL
    for (int i = 0; i < Squares; ++i) halves[i] = narrow(rows[i], factors);
  }

  /// The unscaled products of each row with each of sixteen others, over their first `count` squares.
  TGRAPH_DEVICE float_square dots(const shared_square* others, int count = Squares) const {
    float_square total;
    TGRAPH_UNROLL
    for (int i = 0; i < Squares; ++i)
      if (i < count) multiply_add_transposed(total, halves[i], others[i]);
    return total;
  }
};

}  // namespace tgraph::gpu::detail
