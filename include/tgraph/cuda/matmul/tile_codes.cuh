#pragma once

#include <tgraph/cuda/device/e4m3.cuh>
#include <tgraph/cuda/device/mma.cuh>
#include <tgraph/cuda/executor/codebooks.cuh>
#include <tgraph/formats/tile.hpp>

namespace tgraph::gpu::detail {

/// A lane's share of a quantised tile's codes, in registers. `lower` is 0 for row g and 1 for row g + 8.
template <formats::quantised_format Format> struct lane_codes {
  using tile = formats::tile<Format>;
  static constexpr int bits = Format::bits;

  alignas(16) word words[4 * bits];

  TGRAPH_DEVICE lane_codes(const byte* from, int lane) {
    TGRAPH_UNROLL
    for (int i = 0; i < bits; ++i)
      reinterpret_cast<uint4*>(words)[i] = at<uint4>(from, formats::lane_word_offset(lane, 4 * i));
  }

  /// A step's four codes, one in each byte from bit `low` up.
  TGRAPH_DEVICE word step(int lower, int index, int low) const {
    word codes = 0;
    TGRAPH_UNROLL
    for (int width = 8; width > 0; width /= 2) {
      if ((bits & width) == 0) continue;
      const int from = tile::plane_shift(width, index);
      const int to = low + (bits & (width - 1));
      const word plane = words[tile::plane_word(lower, width, index)];
      codes |= (to > from ? plane << (to - from) : plane >> (from - to)) & (((1U << width) - 1) << to) * 0x01010101U;
    }
    return codes;
  }

  /// The magnitudes of a step's four levels that have one sign, and zeros for the others. A byte permute serves as the
  /// table: where a code's top bit is set it gives the entry's sign, which is clear.
  template <bool Negative> TGRAPH_DEVICE word magnitudes(int lower, int index) const {
    constexpr std::uint64_t table = Negative ? Format::negated_levels : Format::positive_levels;
    const word codes = words[tile::plane_word(lower, 4, index)] >> tile::first_bit(4, index, 0);
    return formats::permute_bytes(static_cast<word>(table), static_cast<word>(table >> 32),
                                  Negative == Format::is_low_negative ? codes : codes ^ 0x8888);
  }

  /// A step's four levels as signed bytes.
  TGRAPH_DEVICE word levels(int lower, int index) const {
    return (0x80808080U + magnitudes<false>(lower, index) - magnitudes<true>(lower, index)) ^ 0x80808080U;
  }
};

/// A lane's `lane_share` of a tile, in registers.
template <formats::expanded_format Format> class lane_levels {
 public:
  TGRAPH_DEVICE lane_levels(const byte* from, int lane, const codebook_layout& books) : book_(books, lane) {
    TGRAPH_UNROLL
    for (int i = 0; i < tile::wide_words; i += 4)
      *reinterpret_cast<uint4*>(words_ + i) = at<uint4>(from, formats::lane_word_offset(lane, i));
    TGRAPH_UNROLL
    for (int i = tile::wide_words; i < count; ++i) words_[i] = tile::read(from, lane, i);
  }

  /// A step's four levels as signed bytes.
  TGRAPH_DEVICE word levels(int lower, int step) const {
    return tile::share::levels([this](int i) { return words_[i]; }, 2 * lower + step / 8, step % 8, book_);
  }

  /// Of one of the lane's four groups in a row.
  TGRAPH_DEVICE int multiplier(int lower, int group) const {
    return tile::share::multiplier([this](int i) { return words_[i]; }, 2 * lower + group / 2, group % 2);
  }

 private:
  using tile = formats::tile<Format>;
  static constexpr int count = divide_up(tile::share::bytes, 4);

  alignas(16) word words_[count];
  codebook_reader<Format> book_;
};

/// Where register `i` of a lane's mma fragment is in a tile of halves.
TGRAPH_DEVICE int fragment_offset(int lane, int step, int i) {
  return formats::slab_offset(lane / 4 + i % 2 * 8, 32 * step + i / 2 * 16 + lane % 4 * 4);
}

TGRAPH_DEVICE uint4 read_fragment(const byte* tile, int lane, int step) {
  if (__isShared(tile)) return load_matrices(tile + formats::slab_offset(lane % 16, 32 * step + (lane & 16)));
  const auto pair = [&](int i) { return at<word>(tile, fragment_offset(lane, step, i)); };
  return {pair(0), pair(1), pair(2), pair(3)};
}

TGRAPH_DEVICE void write_fragment(byte* tile, int lane, int step, uint4 fragment) {
  const word pairs[] = {fragment.x, fragment.y, fragment.z, fragment.w};
  TGRAPH_UNROLL
  for (int i = 0; i < 4; ++i) at<word>(tile, fragment_offset(lane, step, i)) = pairs[i];
}

/// A lane's share of a tile of FP8. Its columns all lie in one block.
struct lane_fp8 {
  using tile = formats::tile<formats::fp8>;

  /// Those of its upper row and of its lower one.
  static TGRAPH_DEVICE float2 scales(const byte* from, int lane) {
    return at<float2>(from, tile::scale_offset(lane >> 2, lane >> 1 & 1));
  }

  /// Steps `4 * index` to `4 * index + 3` of a row. Each is columns 0, 2, 1 and 3.
  static TGRAPH_DEVICE uint4 steps(const byte* from, int lane, int lower, int index) {
    const int first = formats::slab_offset(lane >> 2, tile::place(64 * (lane & 3)));
    return at<uint4>(from, (first ^ 16 * index) + 1024 * lower);
  }
};

/// The two scales (bytes 0 and 1) and the two minima of lane `t`, from a row's `scales::six_bit`.
TGRAPH_DEVICE word six_bit_scales(uint4 fine, int t) {
  const word pick = (t & 1) != 0 ? 0x7632 : 0x5410;
  const word early = __byte_perm(fine.y, fine.z, pick);
  const word late = __byte_perm(fine.w, fine.w >> 4, pick);
  return t < 2 ? early & 0x3f3f3f3f : (late & 0x0f0f0f0f) | (early >> 2 & 0x30303030);
}

}  // namespace tgraph::gpu::detail
