#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>
#include <tgraph/plan/views.hpp>

#include <concepts>
#include <cstring>

// How a GPU keeps a cache tile of 16 positions.
//
// Halves are 8 by 8 matrices, positions by dimensions: all of the first eight positions, and then all of the last.
// Tensor cores read such matrices whole, and without bank conflicts.
//
// Q8_0 is 256 codes for every 16 dimensions, eight for each lane in the order of a fragment, and then for every 32
// dimensions the scales of positions 0, 8, 1, 9 and so on. In Q4_0 two such groups of codes share their bytes, and the
// first has the low halves. FP8 lies as Q8_0 does.
namespace tgraph::gpu::detail {

/// Kernels are compiled for each of these. The size of a code is data.
enum class cell_type { halves, codes };

struct cache_tile {
  /// A byte holds `1 << packing` codes.
  static TGRAPH_HOST_DEVICE int packing_of(cache_type type) { return type == cache_type::q4_0 ? 1 : 0; }

  static TGRAPH_HOST_DEVICE int halves_offset(int tile_bytes, int position, int eighth) {
    return (position >> 3) * (tile_bytes / 2) + eighth * 128 + (position & 7) * 16;
  }
  static TGRAPH_HOST_DEVICE int code_offset(int packing, int position, int dimension) {
    const int reader = (position & 7) * 4 + (dimension & 7) / 2;
    return (dimension >> 4 >> packing) * 256 + reader * 8 + (dimension & 8) / 2 + (dimension & 1) * 2 + (position >> 3);
  }
  /// `groups` are of 16 dimensions.
  static TGRAPH_HOST_DEVICE int scales_offset(int packing, int groups) { return ((groups + 1) >> 1) * 512 >> packing; }
  /// From the start of the scales.
  static TGRAPH_HOST_DEVICE int scale_offset(int position, int block) {
    return block * 32 + (position & 7) * 4 + (position >> 3) * 2;
  }

  // To and from the form in which a cell is saved.
  static void read_cell(const cache_view& cache, const byte* tile, int position, byte* cell) {
    for_each_piece(cache, position,
                   [&](int in_tile, int in_cell, int bytes) { std::memcpy(cell + in_cell, tile + in_tile, bytes); });
  }
  static void write_cell(const cache_view& cache, byte* tile, int position, const byte* cell) {
    for_each_piece(cache, position,
                   [&](int in_tile, int in_cell, int bytes) { std::memcpy(tile + in_tile, cell + in_cell, bytes); });
  }

 private:
  static void for_each_piece(const cache_view& cache, int position, std::invocable<int, int, int> auto visit) {
    if (cache.type == cache_type::f16) {
      for (int eighth = 0; 8 * eighth < cache.head_size; ++eighth)
        visit(halves_offset(cache.tile_bytes, position, eighth), 16 * eighth, 16);
      return;
    }
    const int bytes = cache_block_bytes(cache.type);
    for (int block = 0; 32 * block < cache.head_size; ++block) {
      visit(scales_offset(packing_of(cache.type), divide_up(cache.head_size, 16)) + scale_offset(position, block),
            bytes * block, 2);
      for (int i = 0; i < bytes - 2; ++i)
        visit(code_offset(packing_of(cache.type), position, 32 * block + i), bytes * block + 2 + i, 1);
    }
  }
};

}  // namespace tgraph::gpu::detail
