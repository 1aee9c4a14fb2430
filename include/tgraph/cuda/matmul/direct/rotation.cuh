#pragma once

#include <tgraph/cuda/device/warp.cuh>

// Products in integers take one scale for each row of either side. So both sides are rotated by a Hadamard matrix in
// runs of 256 columns, which leaves the products as they are and spreads outliers. Column `64t + 16c + i` of a rotated
// tile is byte `i` of piece `4c + t`.
namespace tgraph::gpu::detail {

/// Before the rotation, so that a run of like values does not become one spike. These signs have a flat spectrum.
TGRAPH_HOST_DEVICE constexpr bool is_negated(int column) {
  const int pairs = column & column >> 1;
  return ((pairs ^ pairs >> 2 ^ pairs >> 4 ^ pairs >> 6) & 1) != 0;
}

/// Of an input's values, as their rotation is not normalised.
inline constexpr float rotation_growth = 16;

/// Lane `s` of half a warp gives columns `64t + 4s` onwards in `quarters[t]`, and gets piece `s`.
TGRAPH_DEVICE void rotate_tile(float4 (&quarters)[4]) {
  auto& values = reinterpret_cast<float (&)[16]>(quarters);
  const auto for_pairs = [&](int bit, auto visit) {
    TGRAPH_UNROLL
    for (int i = 0; i < 16; ++i)
      if ((i & bit) == 0) visit(values[i], values[i + bit]);
  };
  const auto butterfly = [](float& low, float& high) {
    const float difference = low - high;
    low += high;
    high = difference;
  };

  const float own_sign = is_negated(4 * (threadIdx.x & 15)) ? -1 : 1;
  TGRAPH_UNROLL
  for (int i = 0; i < 16; ++i) values[i] *= is_negated(i / 4 * 64 + i % 4) ? -own_sign : own_sign;
  TGRAPH_UNROLL
  for (int bit = 1; bit < 16; bit *= 2) for_pairs(bit, butterfly);
  TGRAPH_UNROLL
  for (int bit = 1; bit < 4; bit *= 2) {  // A bit of the lane and a bit of the quarter change places.
    const bool is_high = (threadIdx.x & bit) != 0;
    for_pairs(4 * bit, [&](float& low, float& high) {
      const float received = exchange(is_high ? low : high, bit);
      low = is_high ? received : low;
      high = is_high ? high : received;
      butterfly(low, high);
    });
  }
  TGRAPH_UNROLL
  for (int bit = 4; bit < 16; bit *= 2) {
    const float sign = (threadIdx.x & bit) != 0 ? -1 : 1;
    TGRAPH_UNROLL
    for (float& value : values) value = fmaf(value, sign, exchange(value, bit));
  }
}

}  // namespace tgraph::gpu::detail
