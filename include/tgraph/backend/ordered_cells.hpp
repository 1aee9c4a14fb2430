#pragma once

#include <tgraph/plan/views.hpp>

#include <cstring>

namespace tgraph::detail {

/// The part of a `cache_memory` whose tiles are their cells in order.
struct ordered_cells {
  static void read_cell(const cache_view& cache, const byte* tile, int position, byte* cell) {
    const std::size_t bytes = cache.tile_bytes / tile_positions;
    std::memcpy(cell, tile + position * bytes, bytes);
  }
  static void write_cell(const cache_view& cache, byte* tile, int position, const byte* cell) {
    const std::size_t bytes = cache.tile_bytes / tile_positions;
    std::memcpy(tile + position * bytes, cell, bytes);
  }
};

}  // namespace tgraph::detail
