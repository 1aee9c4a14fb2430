#pragma once

#include <tgraph/cuda/device/tiles.cuh>
#include <tgraph/cuda/matmul/tile_codes.cuh>

// A tile as the left operands of tensor-core products, one step of 16 columns at a time.
// Within a step, lane t's columns 0, 2, 1 and 3 stand at k = 2t, 2t + 1, 2t + 8 and 2t + 9.
namespace tgraph::gpu::detail {

TGRAPH_DEVICE uint4 join_rows(uint2 upper, uint2 lower) { return {upper.x, lower.x, upper.y, lower.y}; }

template <formats::weight_format Format> class tile_fragments;

template <formats::quantised_format Format> class tile_fragments<Format> {
 public:
  TGRAPH_DEVICE tile_fragments(const byte* weights, int lane, const codebook_layout& /*books*/)
      : codes_(weights, lane) {
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) read_scales(weights, lane, lower);
  }

  TGRAPH_DEVICE uint4 operator[](int step) const { return join_rows(row(0, step), row(1, step)); }

 private:
  using tile = formats::tile<Format>;
  using kind = typename Format::scale_kind;
  static constexpr int scale_count = formats::scales::by_group<kind> ? 4 : 2;

  TGRAPH_DEVICE void read_scales(const byte* weights, int lane, int lower) {
    namespace scales = formats::scales;
    const int row = 8 * lower + (lane >> 2);
    const int own = 128 * lower + 4 * lane;
    if constexpr (std::same_as<kind, scales::six_bit>) {
      const uint4 fine = at<uint4>(weights, tile::fine_offset + row * 16);
      const word small = six_bit_scales(fine, lane & 3);
      const __half2 large = pair_from_bits(fine.x);
      scales_[lower][0] = __hmul2(__low2half2(large), whole_numbers(__byte_perm(small, 0, 0x4140), 6, false));
      offsets_[lower][0] =
          __hmul2(__hneg2(__high2half2(large)), whole_numbers(__byte_perm(small, 0, 0x4342), 6, false));
    } else if constexpr (std::same_as<kind, scales::e4m3>) {
      const word small = at<word>(weights, tile::fine_offset + own);
      TGRAPH_UNROLL
      for (int i = 0; i < 2; ++i)
        scales_[lower][i] =
            __hmul2(pair_from_bits(__byte_perm(small, 0, i == 0 ? 0x4140 : 0x4342) << 7), __float2half2_rn(kind::unit));
    } else if constexpr (scales::only_coarse<kind>) {
      const auto [scale, offset] = tile::scale_of(weights, row, 4 * (lane & 3));
      scales_[lower][0] = __float2half2_rn(scale);
      if constexpr (kind::has_offsets) offsets_[lower][0] = __float2half2_rn(offset);
    } else if constexpr (scale_count == 4) {
      const word small = at<word>(weights, tile::fine_offset + own);
      const byte* large = weights + tile::coarse_offset + row * kind::coarse_bytes;
      TGRAPH_UNROLL
      for (int i = 0; i < 2; ++i) {
        const word two = __byte_perm(small, 0, i == 0 ? 0x4140 : 0x4342);
        scales_[lower][i] = __hmul2(__half2half2(at<__half>(large, 0)),
                                    kind::has_offsets ? whole_numbers(two, 4, false) : whole_numbers(two, 8, true));
        if constexpr (kind::has_offsets)
          offsets_[lower][i] = __hmul2(__half2half2(__hneg(at<__half>(large, 2))), whole_numbers(two, 4, false, 4));
      }
    } else {
      const word pair = at<word>(weights, tile::fine_offset + own);
      scales_[lower][0] =
          std::same_as<kind, scales::bfloat> ? __float22half2_rn(unpack_bfloats(pair)) : pair_from_bits(pair);
      if constexpr (kind::has_offsets) offsets_[lower][0] = at<__half2>(weights, tile::coarse_offset + own);
    }
  }

  TGRAPH_DEVICE uint2 row(int lower, int step) const {
    constexpr int bits = Format::has_levels ? 8 : Format::bits;
    word four;
    int low = 0;
    if constexpr (Format::has_levels) {
      four = codes_.levels(lower, step);
    } else if constexpr (8 % bits == 0) {  // One plane, whose codes can stay where they are.
      four = codes_.words[tile::plane_word(lower, bits, step)];
      low = tile::plane_shift(bits, step);
    } else {
      four = codes_.step(lower, step, 0);
    }
    const int index = step * scale_count / 16;
    const auto pick = [index](const __half2* pairs) {
      return index % 2 == 0 ? __low2half2(pairs[index / 2]) : __high2half2(pairs[index / 2]);
    };
    const auto widen = [&](word pair) {
      const __half2 codes = whole_numbers(pair, bits, Format::has_levels || tile::is_signed, low);
      return bits_of_pair(kind::has_offsets ? __hfma2(codes, pick(scales_[lower]), pick(offsets_[lower]))
                                            : __hmul2(codes, pick(scales_[lower])));
    };
    return {widen(four), widen(four >> 8)};
  }

  lane_codes<Format> codes_;
  __half2 scales_[2][scale_count / 2];
  __half2 offsets_[2][scale_count / 2];
};

template <formats::expanded_format Format> class tile_fragments<Format> {
 public:
  TGRAPH_DEVICE tile_fragments(const byte* weights, int lane, const codebook_layout& books)
      : own_(weights, lane, books) {
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * pairs; ++i) {
      const int lower = i / pairs;
      const int group = i % pairs * 2;
      const float scale = formats::tile<Format>::row_scale(weights, 8 * lower + (lane >> 2));
      scales_[lower][i % pairs] =
          __floats2half2_rn(scale * own_.multiplier(lower, group), scale * own_.multiplier(lower, group + 2 / pairs));
    }
  }

  TGRAPH_DEVICE uint4 operator[](int step) const { return join_rows(row(0, step), row(1, step)); }

 private:
  static constexpr int pairs = 32 / Format::scale_values;  ///< Of scales, in a row.

  TGRAPH_DEVICE uint2 row(int lower, int step) const {
    const int index = step * pairs / 8;
    const __half2 scale =
        index % 2 == 0 ? __low2half2(scales_[lower][index / 2]) : __high2half2(scales_[lower][index / 2]);
    const auto widen = [&](word pair) { return bits_of_pair(__hmul2(whole_numbers(pair, 8, true), scale)); };
    const word four = own_.levels(lower, step);
    return {widen(four), widen(four >> 8)};
  }

  lane_levels<Format> own_;
  __half2 scales_[2][pairs];
};

template <formats::float_format Format> class tile_fragments<Format> {
 public:
  TGRAPH_DEVICE tile_fragments(const byte* weights, int lane, const codebook_layout& /*books*/)
      : weights_(weights), lane_(lane) {}

  TGRAPH_DEVICE uint4 operator[](int step) const {
    if constexpr (Format::id == format_id::f32) {
      const float4 upper = at<float4>(weights_ + lane_ * 16, step * 1024);
      const float4 lower = at<float4>(weights_ + lane_ * 16, step * 1024 + 512);
      return {pack_halves(upper.x, upper.z), pack_halves(lower.x, lower.z), pack_halves(upper.y, upper.w),
              pack_halves(lower.y, lower.w)};
    } else {
      return read_fragment(weights_, lane_, step);
    }
  }

 private:
  const byte* weights_;
  int lane_;
};

template <> class tile_fragments<formats::fp8> {
 public:
  TGRAPH_DEVICE tile_fragments(const byte* weights, int lane, const codebook_layout& /*books*/)
      : weights_(weights), lane_(lane), scales_(__float22half2_rn(lane_fp8::scales(weights, lane))) {}

  TGRAPH_DEVICE uint4 operator[](int step) const { return join_rows(row(0, step), row(1, step)); }

 private:
  TGRAPH_DEVICE uint2 row(int lower, int step) const {
    const uint4 steps = lane_fp8::steps(weights_, lane_, lower, step / 4);
    const word four = step % 4 == 0 ? steps.x : step % 4 == 1 ? steps.y : step % 4 == 2 ? steps.z : steps.w;
    const __half2 scale = lower == 0 ? __low2half2(scales_) : __high2half2(scales_);
    return {bits_of_pair(__hmul2(halves_of_e4m3(four, false), scale)),
            bits_of_pair(__hmul2(halves_of_e4m3(four, true), scale))};
  }

  const byte* weights_;
  int lane_;
  __half2 scales_;
};

template <class Format>
concept six_bit_format =
    formats::quantised_format<Format> && std::same_as<typename Format::scale_kind, formats::scales::six_bit>;

/// Fragments whose products are still to be multiplied by a factor for each row.
template <formats::weight_format Format> struct factored_fragments : tile_fragments<Format> {
  using tile_fragments<Format>::tile_fragments;
  static TGRAPH_DEVICE float factor(int /*lower*/) { return 1; }
};

/// A code's bits are a subnormal half as they are, which saves a subtraction for each pair. To scale one up without
/// overflow, the row's two halves are divided by the larger.
template <six_bit_format Format> class factored_fragments<Format> {
 public:
  TGRAPH_DEVICE factored_fragments(const byte* weights, int lane, const codebook_layout& /*books*/)
      : factored_fragments(weights, lane, [](int /*lower*/, float larger) { return larger; }) {}

  /// `divisor(lower, larger)` may choose a greater one.
  TGRAPH_DEVICE factored_fragments(const byte* weights, int lane, std::invocable<int, float> auto divisor)
      : codes_(weights, lane) {
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const uint4 fine = at<uint4>(weights, formats::tile<Format>::fine_offset + (8 * lower + (lane >> 2)) * 16);
      const word small = six_bit_scales(fine, lane & 3);
      const float2 large = unpack_halves(fine.x);
      factors_[lower] = divisor(lower, fmaxf(fmaxf(fabsf(large.x), fabsf(large.y)), 0x1p-24F));
      const float inverse = 1024 * reciprocal(factors_[lower]);
      const __half2 ratios = __floats2half2_rn(large.x * inverse, -large.y * inverse);
      scales_[lower] = __hmul2(__low2half2(ratios), whole_numbers(__byte_perm(small, 0, 0x4140), 6, false));
      if (late_low != 0) scales_[lower] = __hmul2(scales_[lower], __floats2half2_rn(1, 1.0F / (1 << late_low)));
      offsets_[lower] = __hmul2(__high2half2(ratios), pair_from_bits(__byte_perm(small, 0, 0x4342)));
    }
  }

  TGRAPH_DEVICE uint4 operator[](int step) const { return join_rows(row(0, step), row(1, step)); }

  TGRAPH_DEVICE float factor(int lower) const { return factors_[lower] * 0x1p14F; }

 private:
  static constexpr int late_low = Format::bits == 4 ? 4 : 0;  ///< High nibbles stay where they are.

  TGRAPH_DEVICE uint2 row(int lower, int step) const {
    const int low = step < 8 ? 0 : late_low;
    const word four = Format::bits == 4 ? codes_.words[formats::tile<Format>::plane_word(lower, 4, step)]
                                        : codes_.step(lower, step, 0);
    const auto pick = [step](__half2 pair) { return step < 8 ? __low2half2(pair) : __high2half2(pair); };
    const auto widen = [&](word pair) {
      const __half2 codes = pair_from_bits(pair & (((1U << Format::bits) - 1) << low) * 0x10001);
      return bits_of_pair(__hfma2(codes, pick(scales_[lower]), pick(offsets_[lower])));
    };
    return {widen(four), widen(four >> 8)};
  }

  lane_codes<Format> codes_;
  __half2 scales_[2];
  __half2 offsets_[2];
  float factors_[2];
};

using weight_tile = register_tile<__half, formats::tile_columns>;

template <formats::weight_format Format>
TGRAPH_DEVICE void unpack_tile(const byte* weights, int lane, const codebook_layout& books, weight_tile& fragments) {
  // Otherwise each format's offsets for this lane are kept around the caller's loop, and spill.
  const tile_fragments<Format> tile(weights, opaque(lane), books);
  TGRAPH_UNROLL
  for (int step = 0; step < 16; ++step) fragments.squares[step] = tile[step];
}

/// For sums that run over many tiles. A `six_bit_format` gives weights in `units`, one for each row, which start at 0.
/// They only rise, and with room to spare, so that the sums seldom have to follow. Other formats leave them alone.
template <formats::weight_format Format>
TGRAPH_DEVICE auto fragments_in_units(const byte* weights, int lane, const codebook_layout& books, row_values& units) {
  if constexpr (six_bit_format<Format>) {
    factored_fragments<Format> tile(weights, lane, [&](int lower, float larger) {
      const float roomy = __uint_as_float((__float_as_uint(larger) & 0x7f800000) + (2 << 23));
      return larger * 0x1p14F > units[lower] ? roomy : units[lower] * 0x1p-14F;
    });
    units = {{tile.factor(0), tile.factor(1)}};
    return tile;
  } else {
    return tile_fragments<Format>(weights, lane, books);
  }
}

TGRAPH_DEVICE void unpack_tile(format_id format, const byte* weights, int lane, const codebook_layout& books,
                               weight_tile& fragments, row_values& units) {
  const bool is_known = formats::tiled_formats::visit(format, [&]<class Format>(Format) {
    const auto tile = fragments_in_units<Format>(weights, opaque(lane), books, units);
    TGRAPH_UNROLL
    for (int step = 0; step < 16; ++step) fragments.squares[step] = tile[step];
  });
  __builtin_assume(is_known);
}

template <bool OnlyCommon = false>
TGRAPH_DEVICE void unpack_tile(format_id format, const byte* weights, int lane, const codebook_layout& books,
                               weight_tile& fragments) {
  bool is_known = false;
  formats::tiled_formats::visit(format, [&]<class Format>(Format) {
    if constexpr (!OnlyCommon || formats::is_common(Format::id)) {
      unpack_tile<Format>(weights, lane, books, fragments);
      is_known = true;
    }
  });
  __builtin_assume(is_known);
}

}  // namespace tgraph::gpu::detail
