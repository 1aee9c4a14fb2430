#pragma once

#include <tgraph/cuda/attention/codes.cuh>
#include <tgraph/cuda/device/tiles.cuh>
#include <tgraph/cuda/executor/context.cuh>
#include <tgraph/ops/attention.hpp>

namespace tgraph::gpu::detail {

/// Reads tiles in shared memory.
template <cell_type Type> struct tile_reader : cache_tile {
  int tile_bytes;
  int groups;  ///< Of 16 dimensions.
  int lane;
  cache_type type;

  TGRAPH_DEVICE tile_reader(const cache_view& cache, int own_lane)
      : tile_bytes(cache.tile_bytes), groups((cache.head_size + 15) >> 4), lane(own_lane), type(cache.type) {}

  /// A group as a left operand: positions by dimensions, or the reverse if `Transposed`.
  template <bool Transposed> TGRAPH_DEVICE uint4 fragment(const byte* tile, int group) const {
    if constexpr (Type == cell_type::halves) {
      const int late = Transposed ? lane >> 4 : lane >> 3 & 1;
      const int high = Transposed ? lane >> 3 & 1 : lane >> 4;
      return load_matrices<Transposed>(tile + late * (tile_bytes >> 1) + (2 * group + high) * 128 + (lane & 7) * 16);
    } else {
      const uint2 codes = at<uint2>(tile, (group >> packing_of(type)) * 256 + lane * 8);
      const __half2 both = at<__half2>(tile, scales_offset(packing_of(type), groups) + (group >> 1) * 32 + (lane & 28));
      const uint4 m = widen_codes({codes.x, codes.x >> 8, codes.y, codes.y >> 8}, type, group, __low2half2(both),
                                  __high2half2(both));
      if constexpr (!Transposed) return m;
      return {transpose_matrix(m.x), transpose_matrix(m.z), transpose_matrix(m.y), transpose_matrix(m.w)};
    }
  }

  /// Makes one group of one position read as zeros.
  TGRAPH_DEVICE void clear(byte* tile, int position, int group) const {
    if constexpr (Type == cell_type::halves) {
      for (int high = 0; high < 2; ++high) at<uint4>(tile, halves_offset(tile_bytes, position, 2 * group + high)) = {};
    } else {
      at<std::uint16_t>(tile, scales_offset(packing_of(type), groups) + scale_offset(position, group / 2)) = 0;
    }
  }
};

/// Returns `pick<Width, Type>()` for a cache's type and the least width that holds its heads.
auto kernel_for(const cache_view& cache, auto pick) {
  const auto of_type = [&]<cell_type Type> {
    return cache.head_size <= 64    ? pick.template operator()<64, Type>()
           : cache.head_size <= 128 ? pick.template operator()<128, Type>()
                                    : pick.template operator()<largest_head, Type>();
  };
  return cache.type == cache_type::f16 ? of_type.template operator()<cell_type::halves>()
                                       : of_type.template operator()<cell_type::codes>();
}

/// Where one head of a context's token goes, or of the token `back` before it.
struct cache_cell {
  byte* tile;
  int position;

  TGRAPH_DEVICE cache_cell(const cache_view& cache, int head, const warp_context auto& context, int back = 0)
      : tile(cache.tile(context.pages(), head, context.row().index - back)),
        position((context.row().index - back) & (tile_positions - 1)) {}

  TGRAPH_DEVICE cache_cell of_later_head(const cache_view& cache, int heads) const {
    cache_cell other = *this;
    other.tile += heads * (page_positions / tile_positions) * cache.tile_bytes;
    return other;
  }
};

/// A warp writes it from shared memory, where it is already rotated.
template <int MostSize = largest_head>
TGRAPH_DEVICE void write_cell(const cache_view& cache, cache_cell cell, const __half* values, int lane) {
  const auto [tile, position] = cell;
  if (cache.type == cache_type::f16) {
    TGRAPH_UNROLL
    for (int first = 0; 8 * first < MostSize; first += 32)
      if (const int eighth = first + lane; 8 * eighth < cache.head_size)
        at<uint4>(tile, cache_tile::halves_offset(cache.tile_bytes, position, eighth)) =
            reinterpret_cast<const uint4*>(values)[eighth];
    return;
  }
  const int packing = cache_tile::packing_of(cache.type);
  lane = opaque(lane);
  TGRAPH_ROLLED
  for (int start = 0; start < cache.head_size; start += 128) {
    const int first = start + 4 * lane;
    const coded_values own(
        first < cache.head_size ? unpack_halves(*reinterpret_cast<const uint2*>(values + first)) : float4{},
        cache.type);
    word codes = own.codes;
    codes |= (exchange(codes, 4) << 4) * packing;
    const bool writes = (first & -32) < cache.head_size && (lane >> 2 & packing) == 0;
    byte* to = tile + cache_tile::code_offset(packing, position, first);
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i)
      if (writes) to[cache_tile::code_offset(0, 0, i)] = static_cast<byte>(codes >> 8 * i);
    if (writes && lane % 8 == 0)
      at<__half>(tile, cache_tile::scales_offset(packing, divide_up(cache.head_size, 16)) +
                           cache_tile::scale_offset(position, first >> 5)) = own.scale;
  }
}

}  // namespace tgraph::gpu::detail
