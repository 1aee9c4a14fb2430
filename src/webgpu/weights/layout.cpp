#include "webgpu/weights/layout.hpp"

#include <tgraph/formats/supported.hpp>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <set>

#include "webgpu/printing.hpp"

namespace tgraph::webgpu::detail {

/// What a kind of scales calls on its bytes, for symbols. It finds these by their arguments.
struct printed_bytes {
  const char* vector;

  integer field(int index, int bits, const char* type) const {
    return integer(
        expand("i32(extractBits(bitcast<$0>($1[$2]), $3, $4))", type, vector, index / 4, index % 4 * 8, bits));
  }
  integer operator()(int index) const { return field(index, 8, "u32"); }

  friend integer signed_at(printed_bytes bytes, int index) { return bytes.field(index, 8, "i32"); }
  friend integer bits_at(printed_bytes bytes, int index) { return bytes.field(index, 16, "u32"); }
};

inline real widen_half(const integer& bits) { return real(expand("widen_half(u32($0))", bits.text)); }
inline real widen_bfloat(const integer& bits) { return real(expand("bitcast<f32>($0 << 16)", bits.text)); }
inline real half_at(printed_bytes bytes, int index) { return widen_half(bits_at(bytes, index)); }

namespace {

template <formats::compressed_format Format> constexpr int coarse_bytes() {
  if constexpr (formats::indexed_format<Format>) {
    return 2;
  } else {
    return Format::scale_kind::coarse_bytes;
  }
}

template <formats::compressed_format Format>
void unpack_row(const weight_layout& self, const byte* blocks, int columns, unpacked_row& to) {
  constexpr int fine_each = 16 * Format::block_values / tile_columns;
  constexpr int coarse_each = coarse_bytes<Format>() * Format::block_values / tile_columns;
  for (int index = 0; index < columns / Format::block_values; ++index) {
    const byte* block = blocks + index * Format::block_bytes;
    byte codes[Format::block_values];
    for (int group = 0; group < Format::block_values / 16; ++group)
      for (int i = 0; i < 16; ++i) codes[16 * group + i] = static_cast<byte>(Format::code(block, group, i) + self.bias);
    if constexpr (formats::indexed_format<Format>)
      for (byte& code : codes)
        code = static_cast<byte>(std::ranges::lower_bound(self.levels, static_cast<std::int8_t>(code)) -
                                 self.levels.begin());
    std::ranges::copy(codes, &to.codes[index * Format::block_values]);
    for (int i = 0; self.has_fine && i < fine_each; ++i) to.fine[index * fine_each + i] = Format::fine(block, i);
    for (int i = 0; i < coarse_each; ++i) to.coarse[index * coarse_each + i] = Format::coarse(block, i);
  }
}

/// A codebook's entries are made of a few levels, so each value gets a code of its own, and no shader needs the book.
template <formats::compressed_format Format> std::vector<int> levels_of() {
  if constexpr (formats::indexed_format<Format>) {
    using book = typename Format::codebook;
    std::set<int> found;
    for (int entry = 0; entry < book::size; ++entry)
      for (int i = 0; i < 2 * book::entry_values; ++i)
        found.insert(book::level(book::entries()[entry], i / 2, i % 2 == 1));
    return {found.begin(), found.end()};
  } else if constexpr (requires { requires Format::has_levels; }) {
    std::vector<int> levels(16);
    for (int code = 0; code < 16; ++code) levels[code] = Format::level(code);
    return levels;
  } else {
    return {};
  }
}

template <formats::compressed_format Format> weight_layout lay_out(Format /*any*/) {
  using scale_kind = typename Format::scale_kind;
  weight_layout made{Format::id, 2};  // Ternary digits take two bits.
  made.levels = levels_of<Format>();
  if constexpr (formats::quantised_format<Format>) made.bits = Format::bits;
  if (!made.levels.empty()) made.bits = static_cast<int>(std::bit_width(made.levels.size() - 1));
  for (int width = 8, done = 0; width > 0; width /= 2) {
    if ((made.bits & width) != 0) made.planes.push_back({width, done, 2 * done});
    done += made.bits & width;
  }
  made.has_fine = !formats::scales::only_coarse<scale_kind>;
  made.coarse_words = divide_up(coarse_bytes<Format>(), 4);
  made.bias = scale_kind::has_offsets || made.bits == 8 || !made.levels.empty() ? 0 : 1 << (made.bits - 1);
  made.unpack = unpack_row<Format>;
  made.print_scales = [](int group) {
    const auto [scale, offset] = scale_kind::template at<real>(printed_bytes{"fine"}, printed_bytes{"coarse"}, group);
    return std::array{scale, offset};
  };
  return made;
}

template <formats::float_format Format> weight_layout lay_out(Format /*any*/) {
  return {Format::id, 8 * Format::block_bytes};
}

/// Its codes as they are, and its two scales as coarse words.
weight_layout lay_out(formats::fp8 /*any*/) {
  using formats::fp8;
  weight_layout made{fp8::id, 8, {{8, 0, 0}}};
  made.coarse_words = tile_columns / fp8::block_values;
  made.unpack = [](const weight_layout& /*self*/, const byte* block, int columns, unpacked_row& to) {
    for (int index = 0; index < columns / fp8::block_values; ++index, block += fp8::block_bytes) {
      std::memcpy(&to.coarse[sizeof(float) * index], block, sizeof(float));
      std::memcpy(&to.codes[index * fp8::block_values], fp8::codes(block), fp8::block_values);
    }
  };
  return made;
}

template <formats::weight_format... Format>
std::map<format_id, weight_layout> lay_out_all(formats::format_list<Format...> /*all*/) {
  return {{Format::id, lay_out(Format{})}...};
}

}  // namespace

void weight_layout::pack(const byte* blocks, int columns, int row, std::span<std::uint32_t> tile) const {
  std::array<std::uint32_t, tile_columns>
      words;  // NOLINT(cppcoreguidelines-pro-type-member-init): most formats fill few.
  std::fill_n(words.begin(), 4 * row_vectors(), 0);
  if (is_float()) {
    std::memcpy(words.data(), blocks, columns * bits / 8);
  } else {
    unpacked_row own;
    unpack(*this, blocks, columns, own);
    const auto fours = std::bit_cast<std::array<std::uint32_t, tile_columns / 4>>(own.codes);
    for (const auto [width, first_bit, first_vector] : planes) {
      const std::uint32_t mask = 0x01010101U * ((1U << width) - 1);
      for (int k = 0; k < 8; ++k) {
        std::uint32_t* to = &words[4 * first_vector + (k & (width - 1))];
        for (int unit = 0; unit < 8; ++unit)
          to[unit * width] |= (fours[8 * unit + k] >> first_bit & mask) << (k & -width);
      }
    }
    if (has_fine) std::memcpy(&words[4 * code_vectors()], own.fine.data(), own.fine.size());
    for (int i = 0; i < coarse_words; ++i)
      std::memcpy(&tile[tile_rows * (4 * row_vectors() + i) + row], &own.coarse[4 * i], 4);
  }
  for (int i = 0; i < row_vectors(); ++i) std::memcpy(&tile[4 * (tile_rows * i + row)], &words[4 * i], 16);
}

const weight_layout& layout_of(format_id format) {
  static const std::map<format_id, weight_layout> all = lay_out_all(formats::supported{});
  return all.at(format);
}

}  // namespace tgraph::webgpu::detail
