#pragma once

#include <tgraph/formats/codebook.hpp>
#include <tgraph/formats/types/tq1_0.hpp>

// For formats that do not divide into planes of bits: the words in which a lane keeps its 64 columns of two rows, at
// the format's own size. They are four runs of 32 values, the first two of row g and the others of row g + 8.
//
// A share has
//   bytes                            an even number
//   pack(index, block_of, column)    its word `index`, from the blocks of its two rows and its first column
//   levels(words, run, step, book)   four signed bytes: `step` is 0 to 7, and `words(index)` reads a word
//   multiplier(words, run, group)    the whole number that multiplies the row's half, for group 0 or 1 of a run
namespace tgraph::detail::formats {

template <compressed_format Format> struct lane_share;

/// The indices' low bytes, a word of signs for each run, the indices' tops, and a nibble for each small scale.
///
/// With even parity, the four signs of a run that follow from the others make room for its indices' tops, or if there
/// are none, for its scale. Tops of three bits are nibbles, whose spare bits hold the flags, or a run's scale and flag.
template <indexed_format Format> struct lane_share<Format> {
 private:
  using codebook = typename Format::codebook;
  static constexpr int entry_values = codebook::entry_values;
  static constexpr int top_bits = Format::index_bits - 8;
  static constexpr bool has_parity = Format::flag_layout == flag_kind::even_parity;
  static constexpr bool has_signs = has_parity || Format::flag_layout == flag_kind::each_value;
  static constexpr bool has_scale_in_signs = has_parity && top_bits == 0;
  static constexpr bool has_scale_in_tops = Format::flag_layout == flag_kind::each_run;
  static constexpr int top_width = has_signs ? top_bits : 4;
  static constexpr int scales_a_run = 32 / Format::scale_values;

  static constexpr int first_signs = 32 / entry_values;
  static constexpr int first_tops = first_signs + (has_signs ? 4 : 0);
  static constexpr int first_scales = first_tops + (has_parity ? 0 : first_signs * top_width / 8);

 public:
  static constexpr int bytes = 4 * first_scales + (has_scale_in_signs || has_scale_in_tops ? 0 : 2 * scales_a_run);

  static TGRAPH_HOST_DEVICE word pack(int index, auto block_of, int column) {
    const packer from{{block_of(0), block_of(1)}, column};
    if (index < first_signs) return from.index_bytes(index, 0);
    if (index < first_tops) return from.signs(index - first_signs);
    return index < first_scales ? from.tops(index - first_tops) : from.scales();
  }

  /// `book(lows, tops, i)` is the entry whose index is byte `i` of both.
  static TGRAPH_HOST_DEVICE word levels(auto words, int run, int step, const auto& book) {
    const int entry = (32 * run + 4 * step) / entry_values;
    const word found = book(words(entry / 4), tops(words, entry / 4), entry % 4);
    if constexpr (entry_values == 4) {
      const word is_negative = spread_signs(signs(words, run) << (7 - step % 2 * 4 - step / 2));
      if constexpr (codebook::are_odd) return found ^ (is_negative & in_each_byte(0xfe));
      return (found & ~is_negative) | ((in_each_byte(1) - 1 - found) & is_negative);
    } else {
      return permute_bytes(static_cast<word>(codebook::all_levels), static_cast<word>(codebook::all_levels >> 32),
                           (found >> step % 2 * 2 & 0x3333) | flags_as_fours(words, run, step));
    }
  }

  static TGRAPH_HOST_DEVICE int multiplier(auto words, int run, int group) {
    word scale = 0;
    if constexpr (has_scale_in_signs) {
      scale = words(first_signs + run) & 15;
    } else if constexpr (has_scale_in_tops) {
      scale = (spare_bits(words, run) & 0x010101) * 0x20408000 >> 29;
    } else {
      scale = words(first_scales) >> 4 * (run * scales_a_run + group % scales_a_run) & 15;
    }
    return static_cast<int>(2 * scale + 1);
  }

 private:
  /// A byte for each index of word `index`.
  static TGRAPH_HOST_DEVICE word tops(auto words, int index) {
    if constexpr (top_bits == 0) {
      return 0;
    } else if constexpr (has_parity) {
      return (words(first_signs + index) & 15) * 0x204081 & in_each_byte(1);
    } else {
      return words(first_tops + index * top_width / 8) >> index * top_width % 8 & in_each_byte((1 << top_bits) - 1);
    }
  }

  static TGRAPH_HOST_DEVICE word spare_bits(auto words, int run) {
    return words(first_tops + run / 2) >> (run % 2 * 4 + 3);
  }

  /// Bit `e` of each nibble belongs to the run's eighth `e`.
  static TGRAPH_HOST_DEVICE word signs(auto words, int run) {
    const word stored = words(first_signs + run);
    if constexpr (!has_parity) return stored;
    word parity = stored >> 4;
    parity ^= parity >> 16;
    parity ^= parity >> 8;
    return (stored & ~15U) | ((parity ^ parity >> 4) & 15);
  }

  /// 4 in each of the low nibbles whose value of this step is flagged.
  static TGRAPH_HOST_DEVICE word flags_as_fours(auto words, int run, int step) {
    if constexpr (has_signs) {
      const int bit = step % 2 * 16 + step / 2;
      return (bit < 2 ? signs(words, run) << (2 - bit) : signs(words, run) >> (bit - 2)) & 0x4444;
    } else {
      return (spare_bits(words, run) >> 8 * (has_scale_in_tops ? 3 : step / 2) & 1) * 0x4444;
    }
  }

  struct packer {
    const byte* blocks[2];
    int column;

    TGRAPH_HOST_DEVICE const byte* block(int run) const { return run < 2 ? blocks[0] : blocks[1]; }
    TGRAPH_HOST_DEVICE int start(int run) const { return column + run % 2 * 32; }

    /// Byte `i` is the bits from `shift` up of index `i` of word `index`.
    TGRAPH_HOST_DEVICE word index_bytes(int index, int shift) const {
      const int run = index * entry_values / 8;
      const int first = (start(run) + 4 * index * entry_values % 32) / entry_values;
      return gather(4, 8, run, [&](int i) { return Format::index(block(run), first + i) >> shift & 255; });
    }

    TGRAPH_HOST_DEVICE word signs(int run) const {
      const word all = gather(32, 1, run, [&](int bit) {
        const int nibble = bit / 4;
        const int value = entry_values == 8 ? nibble : nibble / 2 + nibble % 2 * 4;
        return Format::flags(block(run), start(run) / 8 + bit % 4) >> value & 1;
      });
      if constexpr (!has_parity) return all;
      return (all & ~15U) | (has_scale_in_signs ? scale(run, 0) : index_bytes(run, 8) * 0x10204080 >> 28);
    }

    TGRAPH_HOST_DEVICE word tops(int index) const {
      word packed = 0;
      TGRAPH_ROLLED
      for (int shift = 0; top_width > 0 && shift < 8; shift += top_width) {
        const int source = (8 * index + shift) / greater(top_width, 1);
        packed |= (index_bytes(source, 8) | (has_signs ? 0 : spare_bits(source) << 3)) << shift;
      }
      return packed;
    }

    TGRAPH_HOST_DEVICE word spare_bits(int run) const {
      return gather(4, 8, run, [&](int i) {
        return has_scale_in_tops && i < 3 ? scale(run, 0) >> i & 1 : Format::flags(block(run), start(run) / 8 + i) & 1;
      });
    }

    TGRAPH_HOST_DEVICE word scales() const {
      word packed = 0;
      TGRAPH_ROLLED
      for (int i = 0; i < 4 * scales_a_run; ++i) packed |= scale(i / scales_a_run, i % scales_a_run) << 4 * i;
      return packed;
    }

    TGRAPH_HOST_DEVICE word scale(int run, int group) const {
      return block(run) == nullptr ? 0 : Format::fine(block(run), start(run) / 16 + group);
    }

    /// `count` fields of `width` bits, or zeros in the padding.
    TGRAPH_HOST_DEVICE word gather(int count, int width, int run, std::invocable<int> auto field) const {
      word packed = 0;
      TGRAPH_ROLLED
      for (int i = 0; block(run) != nullptr && i < count; ++i) packed |= static_cast<word>(field(i)) << i * width;
      return packed;
    }
  };
};

/// Three words for each row hold its first 15 steps, five to a word, as fractions like the file's. A last byte for
/// each row holds its last step in two bits a value.
template <> struct lane_share<tq1_0> {
  static constexpr int bytes = 26;

  static TGRAPH_HOST_DEVICE word pack(int index, auto block_of, int column) {
    const auto digit = [&](int lower, int step, int i) -> word {
      const int own = column + 4 * step + i;
      return block_of(lower) == nullptr ? 1 : tq1_0::code(block_of(lower), own / 16, own % 16) + 1;
    };
    word packed = 0;
    TGRAPH_ROLLED
    for (int i = 0; i < 4; ++i) {
      word number = 0;
      TGRAPH_ROLLED
      for (int place = 0; index < 6 && place < 5; ++place)
        number = 3 * number + digit(index / 3, index % 3 * 5 + place, i);
      packed |= index < 6 ? divide_up(number * 256, 243) << 8 * i : (digit(0, 15, i) | digit(1, 15, i) << 8) << 2 * i;
    }
    return packed;
  }

  static TGRAPH_HOST_DEVICE word levels(auto words, int run, int step, const auto& /*book*/) {
    step += run % 2 * 8;
    word digits = 0;
    if (step == 15) {
      const word last = words(6) >> run / 2 * 8;
      digits = ((last & 0x33) * 0x1001 | (last & 0xcc) * 0x40040) & in_each_byte(3);
    } else {
      const word fractions = words(run / 2 * 3 + step / 5);
      digits = leading(fractions, step % 5 + 1) - (step % 5 == 0 ? 0 : 3 * leading(fractions, step % 5));
    }
    return (digits + in_each_byte(127)) ^ in_each_byte(128);  // Less one, without a borrow between the bytes.
  }

  static TGRAPH_HOST_DEVICE int multiplier(auto /*words*/, int /*run*/, int /*group*/) { return 1; }

 private:
  /// The number that the first `count` digits of each byte make.
  static TGRAPH_HOST_DEVICE word leading(word fractions, int count) {
    const word power = tq1_0::power_of_three(count);
    return permute_bytes((fractions & 0xff00ff) * power, (fractions >> 8 & 0xff00ff) * power, 0x7351);
  }
};

}  // namespace tgraph::detail::formats
