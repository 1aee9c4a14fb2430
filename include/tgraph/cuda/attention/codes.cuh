#pragma once

#include <tgraph/cuda/device/e4m3.cuh>
#include <tgraph/cuda/executor/memory/cache_tiles.hpp>

// The arithmetic of a quantised cache.
namespace tgraph::gpu::detail {

/// A Hadamard rotation of `size` values, of which each lane has four. Their lanes differ in the bits from `FirstBit`.
template <int FirstBit = 1> TGRAPH_DEVICE float4 rotated(float4 x, int size, int lane) {
  x = {x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w};
  x = {x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w};
  TGRAPH_ROLLED
  for (int bit = FirstBit; 4 * bit < size * FirstBit; bit *= 2)
    x = x * ((lane & bit) != 0 ? -1.0F : 1.0F) +
        float4{exchange(x.x, bit), exchange(x.y, bit), exchange(x.z, bit), exchange(x.w, bit)};
  return x * rsqrtf(static_cast<float>(size));
}

/// A warp rotates halves that it has written, in runs of `size`.
TGRAPH_DEVICE void rotate_halves(__half* values, int count, int size, int lane) {
  __syncwarp();
  lane = opaque(lane);
  TGRAPH_ROLLED
  for (int first = 0; first < count; first += 128) {
    const bool is_own = first + 4 * lane < count;
    uint2& own = *reinterpret_cast<uint2*>(values + first + 4 * lane);
    const float4 x = rotated(is_own ? unpack_halves(own) : float4{}, size, lane);
    if (is_own)
      own = {pack_halves(clamp_to_half(x.x), clamp_to_half(x.y)), pack_halves(clamp_to_half(x.z), clamp_to_half(x.w))};
  }
}

/// Four pairs of a group's codes, from the low bytes of the words' halves, times their scales.
TGRAPH_DEVICE uint4 widen_codes(uint4 pairs, cache_type type, int group, __half2 even_scale, __half2 odd_scale) {
  const auto widen_each = [&](std::invocable<word> auto level) {
    const auto one = [&](word pair, __half2 scale) { return bits_of_pair(__hmul2(level(pair), scale)); };
    return uint4{one(pairs.x, even_scale), one(pairs.y, odd_scale), one(pairs.z, even_scale), one(pairs.w, odd_scale)};
  };
  if (type == cache_type::fp8) return widen_each([](word pair) { return small_halves_of_e4m3(pair); });
  const bool is_packed = type == cache_type::q4_0;
  return widen_each([&](word pair) {
    const word biased = mask_and_flip(pair >> 4 * (group & int{is_packed}), is_packed ? 0x000f000f : 0x00ff00ff,
                                      is_packed ? 0x64006400 : 0x64806480);
    return __hsub2(pair_from_bits(biased), pair_from_bits(is_packed ? 0x64086408 : 0x64806480));
  });
}

/// A lane's four of a block's values. Eight lanes share the scale.
struct coded_values {
  word codes;  ///< A byte for each.
  float scale = 0;

  TGRAPH_DEVICE coded_values(float4 x, cache_type type) {
    const float largest = warp_max_or_nan<1, 4>(largest_magnitude(x));
    if (type == cache_type::fp8) {
      scale = largest * (1 / largest_fp8_level);
      codes = pack_e4m3(x * (formats::largest_e4m3 * reciprocal(fmaxf(largest, 1e-30F))));
      return;
    }
    float4 levels{};
    const bool is_positive = warp_max<1, 4>(fmaxf(fmaxf(x.x, x.y), fmaxf(x.z, x.w))) == largest;
    const float4 units = x * copysignf(reciprocal(fmaxf(largest, 1e-30F)), is_positive ? 1 : -1);
    float most_explained = 0;
    TGRAPH_ROLLED
    for (int trial = 0; trial < cache_scale_trials; ++trial) {
      const float4 tried = nearest(units * extreme_level(type, trial), cache_level_bound(type));
      const float products = warp_sum<1, 4>(sum(tried * x));
      const float fitted = products * reciprocal(fmaxf(warp_sum<1, 4>(sum(tried * tried)), 1));
      const bool is_worse = fitted * products <= most_explained;  // A NaN stays one.
      most_explained = is_worse ? most_explained : fitted * products;
      levels = is_worse ? levels : tried;
      scale = is_worse ? scale : fitted;
    }
    const float bias = type == cache_type::q4_0 ? 8 : 0;
    codes = pack_integers(levels + float4{bias, bias, bias, bias}, 1);
  }

 private:
  static TGRAPH_DEVICE float4 nearest(float4 x, float bound) {
    const auto one = [=](float value) { return fminf(fmaxf(rintf(value), -bound), bound - 1); };
    return {one(x.x), one(x.y), one(x.z), one(x.w)};
  }
};

}  // namespace tgraph::gpu::detail
