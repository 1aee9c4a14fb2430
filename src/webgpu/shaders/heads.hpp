#pragma once

#include <span>
#include <string_view>

#include "webgpu/shader.hpp"

// A tile of a cache has a vector of each of its 16 positions in turn, so that threads with a position each read
// adjacent memory. In a quantised cache those are the codes, and the scales follow in the same way, two to a word.
namespace tgraph::webgpu::detail {

/// Of a block of a quantised cache.
inline int code_vectors(const cache_view& cache) { return cache_block_bytes(cache.type) / 16; }

/// An odd number of blocks leaves half a word unused, since two positions must not write one.
inline int tile_vectors(const cache_view& cache) {
  const int blocks = divide_up(cache.head_size, 32);
  return cache.type == cache_type::f16 ? cache.tile_bytes / 16
                                       : 16 * code_vectors(cache) * blocks + 4 * divide_up(blocks, 2);
}

/// The bytes of a page or of a state on the device.
inline std::size_t block_bytes(const cache_extent& extent) {
  const cache_view& cache = extent.cache;
  return cache.tile_bytes == 0 ? extent.block_bytes : extent.block_bytes / cache.tile_bytes * 16 * tile_vectors(cache);
}

/// Declares `name_tile(sequence, head, index)`, in vectors, and `name(tile, index, chunk)`, which gives 16 values.
void declare_cache(shader& code, std::string_view name, const cache_view& cache);

/// Applies each stage's steps and puts its heads in their place, all in one dispatch.
void write_heads(schedule& to, std::span<const heads_stage> stages);

}  // namespace tgraph::webgpu::detail
