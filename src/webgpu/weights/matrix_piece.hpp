#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/plan/views.hpp>

#include "webgpu/weights/layout.hpp"

namespace tgraph::webgpu::detail {

/// Rows of a matrix that fit one buffer. It has those of every expert.
struct matrix_piece {
  int matrix;
  matrix_view whole;
  int first_row;
  int rows;
  const weight_layout* layout;
  int buffer;

  int row_tiles() const { return divide_up(rows, tile_rows); }
  int column_tiles() const { return divide_up(whole.columns, tile_columns); }
  std::size_t panel_bytes() const { return std::size_t{16} * column_tiles() * layout->tile_vectors(); }
  std::size_t bytes() const { return panel_bytes() * row_tiles() * whole.experts; }

  /// A panel is one row of tiles. They count through the experts.
  void pack_panel(const stored_tensor& stored, int panel, std::span<std::uint32_t> to) const;
};

}  // namespace tgraph::webgpu::detail
