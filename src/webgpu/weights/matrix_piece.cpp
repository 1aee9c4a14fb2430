#include "webgpu/weights/matrix_piece.hpp"

#include <algorithm>

namespace tgraph::webgpu::detail {

void matrix_piece::pack_panel(const stored_tensor& stored, int panel, std::span<std::uint32_t> to) const {
  const format_info& format = *find_format(whole.format);
  const int first = first_row + panel % row_tiles() * tile_rows;
  const std::size_t start = whole.first_row + std::size_t{1} * (panel / row_tiles()) * whole.expert_stride + first;
  const std::size_t row_bytes = std::size_t{1} * whole.columns / format.block_values * format.block_bytes;
  const std::size_t tile_words = std::size_t{4} * layout->tile_vectors();
  std::ranges::fill(to, 0);
  for (int row = 0; row < lesser(tile_rows, whole.rows - first); ++row)
    for (int column = 0; column < whole.columns; column += tile_columns)
      layout->pack(&stored.bytes[(start + row) * row_bytes + column / format.block_values * format.block_bytes],
                   lesser(tile_columns, whole.columns - column), row,
                   to.subspan(column / tile_columns * tile_words, tile_words));
}

}  // namespace tgraph::webgpu::detail
