#pragma once

#include <tgraph/formats/format_id.hpp>
#include <tgraph/webgpu/printers.hpp>

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// A matrix is tiles of 16 rows by 256 columns, and a tile is vectors of four words. Vector `v` of row `r` is at
// `16 * v + r`, so that threads with a row each read adjacent memory. A row has its codes' planes and then its fine
// scales. The coarse scales follow the last vector, a word of every row at a time. A unit is 32 columns of a row.
namespace tgraph::webgpu::detail {

inline constexpr int tile_rows = 16;
inline constexpr int tile_columns = 256;
inline constexpr int unit_columns = 32;

/// Some bits of every code. A unit has `width` words of it. Its codes 4k to 4k + 3 are in the bytes of word
/// `k % width`, from bit `k / width * width`.
struct code_plane {
  int width;
  int first_bit;
  int first_vector;
};

/// A row of a tile, before its codes are cut into planes.
struct unpacked_row {
  std::array<byte, tile_columns> codes{};
  std::array<byte, 16> fine{};
  std::array<byte, 16> coarse{};
};

struct weight_layout {
  format_id format;
  int bits;
  std::vector<code_plane> planes{};  ///< None for floats.
  std::vector<int> levels{};         ///< What each code stands for, unless it is itself.
  bool has_fine = false;
  int coarse_words = 0;
  int bias = 0;  ///< Added to signed codes, which then need no sign.
  void (*unpack)(const weight_layout& self, const byte* blocks, int columns, unpacked_row& to) = nullptr;
  /// The scale and the offset of 16 values, from the vectors `fine` and `coarse`.
  std::array<real, 2> (*print_scales)(int group) = nullptr;

  bool is_float() const { return planes.empty(); }
  bool has_integers() const { return find_format(format)->has_integer_codes(); }
  int code_vectors() const { return 2 * bits; }
  int row_vectors() const { return code_vectors() + (has_fine ? 1 : 0); }
  int tile_vectors() const { return tile_rows * row_vectors() + coarse_words * tile_rows / 4; }

  /// Writes one row of a tile, from up to 256 columns as a file has them. The tile starts as zeros.
  void pack(const byte* blocks, int columns, int row, std::span<std::uint32_t> tile) const;
};

const weight_layout& layout_of(format_id format);

}  // namespace tgraph::webgpu::detail
