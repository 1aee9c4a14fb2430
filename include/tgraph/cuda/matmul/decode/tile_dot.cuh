#pragma once

#include <tgraph/cuda/matmul/projection_record.hpp>
#include <tgraph/cuda/matmul/tile_codes.cuh>

// One tile times 256 inputs of one token. Quantised weights meet 8-bit inputs through dp4a, and floats meet floats.
namespace tgraph::gpu::detail {

/// A warp holds inputs `4 * lane...` in `early` and `128 + 4 * lane...` in `late`.
TGRAPH_DEVICE void store_coded_inputs(byte* to, float4 early, float4 late, int lane) {
  const auto quantise = [](float4 values, float largest) {
    return static_cast<int>(pack_integers(values, __fdividef(127, fmaxf(largest, 1e-30F))));
  };
  // A byte cannot hold a NaN, so its scale does.
  const float early_largest = warp_max_or_nan<1, 4>(largest_magnitude(early));
  const float late_largest = warp_max_or_nan<1, 4>(largest_magnitude(late));
  const int early_codes = quantise(early, early_largest);
  const int late_codes = quantise(late, late_largest);
  const int offset = (lane & 12) * 16 + (lane & 16) + (lane & 3) * 4;
  at<int>(to, offset) = early_codes;
  at<int>(to, offset + 32) = late_codes;

  const int sums = warp_sum<1, 4>(__dp4a(early_codes, 0x01010101, 0) + __dp4a(late_codes, 0x01010101, 0) * 65536);
  if ((lane & 7) < 2) {
    const bool is_late = (lane & 1) != 0;
    const int early_sum = static_cast<short>(sums);
    const float scale = (is_late ? late_largest : early_largest) * (1.0F / 127);
    at<float2>(to, 256 + (lane & 24) + 32 * is_late) = {scale,
                                                        scale * (is_late ? (sums - early_sum) >> 16 : early_sum)};
  }
}

TGRAPH_DEVICE void store_float_inputs(byte* to, float4 early, float4 late, int lane) {
  const int offset = (lane & 15) * 64 + (lane & 16);
  at<float4>(to, offset) = early;
  at<float4>(to, offset + 32) = late;
}

/// A lane's 64 coded inputs.
struct lane_inputs {
  alignas(16) int codes[16];
  float4 scales;  ///< The scale and the sum of the first 32, and then of the last.

  TGRAPH_DEVICE void read(const byte* from, int t) {
    scales = at<float4>(from, 256 + t * 16);
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) reinterpret_cast<int4*>(codes)[i] = at<int4>(from, i * 64 + t * 16);
  }
};

/// Adds a tile to `totals`: rows g and g + 8, still to be summed over t.
template <formats::quantised_format Format>
TGRAPH_DEVICE void add_tile(const byte* weights, const lane_inputs& x, float (&totals)[2], int lane,
                            const codebook_layout& /*books*/) {
  namespace scales = formats::scales;
  using tile = formats::tile<Format>;
  using kind = typename Format::scale_kind;

  // Signed codes meet dp4a at the top of their bytes, and so need no offset. Unsigned nibbles stay where they are.
  constexpr int late_low = Format::has_levels ? 0 : 8 - Format::bits;
  constexpr int early_low = Format::bits == 4 && !tile::is_signed ? 0 : late_low;

  const lane_codes<Format> codes(weights, lane);
  const float early = x.scales.x * (1.0F / (1 << early_low));
  const float late = x.scales.z * (1.0F / (1 << late_low));
  TGRAPH_UNROLL
  for (int lower = 0; lower < 2; ++lower) {
    int sums[4] = {};
    int negated[4] = {};
    TGRAPH_UNROLL
    for (int step = 0; step < 16; ++step) {
      const int group = step / (scales::by_group<kind> ? 4 : 8);
      int& sum = sums[group];
      const word four = codes.step(lower, step, step < 8 ? early_low : late_low);
      if constexpr (Format::has_levels) {
        sum = add_mixed_products(codes.template magnitudes<false>(lower, step), x.codes[step], sum);
        negated[group] =
            add_mixed_products(codes.template magnitudes<true>(lower, step), x.codes[step], negated[group]);
      } else if constexpr (tile::is_signed) {
        sum = __dp4a(static_cast<int>(four), x.codes[step], sum);
      } else {
        sum = add_mixed_products(four, x.codes[step], sum);
      }
    }
    TGRAPH_UNROLL
    for (int group = 0; group < 4; ++group) sums[group] -= negated[group];

    const int row = 8 * lower + (lane >> 2);
    const int own = 128 * lower + 4 * lane;
    float& total = totals[lower];
    if constexpr (std::same_as<kind, scales::six_bit>) {
      const uint4 fine = at<uint4>(weights, tile::fine_offset + row * 16);
      const word small = six_bit_scales(fine, lane & 3);
      const float2 large = unpack_halves(fine.x);
      total = fmaf(
          large.x,
          fmaf(sums[0] * static_cast<int>(small & 255), early, sums[1] * static_cast<int>(small >> 8 & 255) * late),
          total);
      total = fmaf(-large.y, fmaf(small >> 16 & 255, x.scales.y, (small >> 24) * x.scales.w), total);
    } else if constexpr (std::same_as<kind, scales::signed_byte>) {
      const char4 small = at<char4>(weights, tile::fine_offset + own);
      const float scaled =
          fmaf(sums[0] * small.x + sums[1] * small.y, early, (sums[2] * small.z + sums[3] * small.w) * late);
      total = fmaf(__half2float(at<__half>(weights, tile::coarse_offset + row * 2)), scaled, total);
    } else if constexpr (std::same_as<kind, scales::nibbles>) {
      const word small = at<word>(weights, tile::fine_offset + own);
      const float2 large = unpack_halves(at<word>(weights, tile::coarse_offset + row * 4));
      int scaled[2] = {};
      int minima[2] = {};
      TGRAPH_UNROLL
      for (int step = 0; step < 16; ++step) {
        if (step % 4 == 0) scaled[step / 8] += sums[step / 4] * static_cast<int>(small >> 2 * step & 15);
        minima[step / 8] =
            __dp4a(static_cast<int>((small >> (step / 4 * 8 + 4) & 15) * 0x01010101), x.codes[step], minima[step / 8]);
      }
      total += large.x * (scaled[0] * early + scaled[1] * late) -
               large.y * (minima[0] * x.scales.x + minima[1] * x.scales.z);
    } else if constexpr (std::same_as<kind, scales::e4m3>) {
      const word small = at<word>(weights, tile::fine_offset + own);
      const float2 even = unpack_halves((small & 0xff00ff) << 7);
      const float2 odd = unpack_halves((small & 0xff00ff00) >> 1);
      total = fmaf(kind::unit,
                   fmaf(fmaf(even.x, sums[0], odd.x * sums[1]), early, fmaf(even.y, sums[2], odd.y * sums[3]) * late),
                   total);
    } else if constexpr (scales::only_coarse<kind>) {
      const auto [scale, offset] = tile::scale_of(weights, row, 4 * (lane & 3));
      total = fmaf(scale, fmaf(sums[0], early, sums[1] * late), total);
      if constexpr (kind::has_offsets) total = fmaf(offset, x.scales.y + x.scales.w, total);
    } else {
      const word pair = at<word>(weights, tile::fine_offset + own);
      const float2 scale = std::same_as<kind, scales::bfloat> ? unpack_bfloats(pair) : unpack_halves(pair);
      total = fmaf(scale.x * early, sums[0], fmaf(scale.y * late, sums[1], total));
      if constexpr (kind::has_offsets) {
        const float2 offset = unpack_halves(at<word>(weights, tile::coarse_offset + own));
        total = fmaf(offset.x, x.scales.y, fmaf(offset.y, x.scales.w, total));
      }
    }
  }
}

template <formats::expanded_format Format>
TGRAPH_DEVICE void add_tile(const byte* weights, const lane_inputs& x, float (&totals)[2], int lane,
                            const codebook_layout& books) {
  constexpr int steps_a_scale = Format::scale_values / 4;
  const lane_levels<Format> own(weights, lane, books);
  TGRAPH_UNROLL
  for (int lower = 0; lower < 2; ++lower) {
    int scaled[2] = {};
    TGRAPH_UNROLL
    for (int first = 0; first < 16; first += steps_a_scale) {
      int sum = 0;
      TGRAPH_UNROLL
      for (int step = first; step < first + steps_a_scale; ++step)
        sum = __dp4a(static_cast<int>(own.levels(lower, step)), x.codes[step], sum);
      scaled[first / 8] += sum * own.multiplier(lower, first / 4);
    }
    totals[lower] = fmaf(formats::tile<Format>::row_scale(weights, 8 * lower + (lane >> 2)),
                         fmaf(scaled[0], x.scales.x, scaled[1] * x.scales.z), totals[lower]);
  }
}

template <formats::float_format Format>
TGRAPH_DEVICE void add_tile(const byte* weights, const byte* inputs, float (&totals)[2], int lane) {
  float2 sums[2] = {};
#pragma unroll 8
  for (int step = 0; step < 16; ++step) {
    const float4 x = at<float4>(inputs, step * 64 + (lane & 3) * 16);
    float4 rows[2];
    if constexpr (Format::id == format_id::f32) {
      rows[0] = at<float4>(weights, step * 1024 + lane * 16);
      rows[1] = at<float4>(weights, step * 1024 + 512 + lane * 16);
    } else {
      const auto widen = [](word even, word odd) {
        const float2 a = unpack_halves(even);
        const float2 b = unpack_halves(odd);
        return float4{a.x, b.x, a.y, b.y};
      };
      const uint4 fragment = read_fragment(weights, lane, step);
      rows[0] = widen(fragment.x, fragment.z);
      rows[1] = widen(fragment.y, fragment.w);
    }
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      sums[lower].x = fmaf(rows[lower].x, x.x, fmaf(rows[lower].y, x.y, sums[lower].x));
      sums[lower].y = fmaf(rows[lower].z, x.z, fmaf(rows[lower].w, x.w, sums[lower].y));
    }
  }
  totals[0] += sums[0].x + sums[0].y;
  totals[1] += sums[1].x + sums[1].y;
}

template <formats::fp8_format Format>
TGRAPH_DEVICE void add_tile(const byte* weights, const byte* inputs, float (&totals)[2], int lane) {
  float2 sums[2] = {};
#pragma unroll 2
  for (int index = 0; index < 4; ++index) {
    alignas(16) word codes[2][4];
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower)
      *reinterpret_cast<uint4*>(codes[lower]) = lane_fp8::steps(weights, lane, lower, index);
    TGRAPH_UNROLL
    for (int step = 0; step < 4; ++step) {
      const float4 x = at<float4>(inputs, (4 * index + step) * 64 + (lane & 3) * 16);
      TGRAPH_UNROLL
      for (int lower = 0; lower < 2; ++lower) {
        const float2 even = __half22float2(halves_of_e4m3(codes[lower][step], false));
        const float2 odd = __half22float2(halves_of_e4m3(codes[lower][step], true));
        sums[lower].x = fmaf(even.x, x.x, fmaf(even.y, x.z, sums[lower].x));
        sums[lower].y = fmaf(odd.x, x.y, fmaf(odd.y, x.w, sums[lower].y));
      }
    }
  }
  const float2 scales = lane_fp8::scales(weights, lane);
  totals[0] = fmaf(sums[0].x + sums[0].y, scales.x, totals[0]);
  totals[1] = fmaf(sums[1].x + sums[1].y, scales.y, totals[1]);
}

}  // namespace tgraph::gpu::detail
