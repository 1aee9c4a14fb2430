#include "webgpu/cache.hpp"

#include <cstring>

#include "webgpu/shaders/heads.hpp"

namespace tgraph::webgpu::detail {
namespace {

/// Calls `copy(offset on the device, offset on the host, bytes)` for each part of a page, or once for a state.
void for_each_part(const cache_view& cache, std::size_t bytes,
                   std::invocable<std::size_t, std::size_t, std::size_t> auto copy) {
  if (cache.tile_bytes == 0) return copy(0, 0, bytes);
  const std::size_t cell_bytes = cache.tile_bytes / tile_positions;
  const std::size_t blocks = cache.type != cache_type::f16 ? divide_up(cache.head_size, 32) : 0;
  const std::size_t vectors = code_vectors(cache);
  for (std::size_t cell = 0; cell < bytes / cell_bytes; ++cell) {
    const std::size_t tile = cell / tile_positions * 16 * tile_vectors(cache);
    const std::size_t position = cell % tile_positions;
    const auto vector = [&](std::size_t index) { return tile + 16 * (tile_positions * index + position); };
    for (std::size_t i = 0; blocks == 0 && i < cell_bytes / 16; ++i) copy(vector(i), cell * cell_bytes + 16 * i, 16);
    for (std::size_t i = 0; i < blocks; ++i) {
      const std::size_t block = cell * cell_bytes + cache_block_bytes(cache.type) * i;
      copy(tile + 256 * vectors * blocks + 4 * (i / 2 * tile_positions + position) + i % 2 * 2, block, 2);
      for (std::size_t j = 0; j < vectors; ++j) copy(vector(vectors * i + j), block + 2 + 16 * j, 16);
    }
  }
}

std::size_t largest_block(const bound_model& model) {
  std::size_t bytes = 0;
  for (const cache_extent& extent : model.cache.extents) bytes = greater(bytes, block_bytes(extent));
  return bytes;
}

}  // namespace

device_cache::device_cache(const device_queue& device, const bound_model& model, const device_memory& memory)
    : device_(device),
      model_(model),
      memory_(memory),
      spare_block_(device.allocate(largest_block(model), WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst)),
      readback_(device, largest_block(model)) {}

void device_cache::copy_block(block_kind kind, int from, int to) const {
  owned_encoder encoder = device_.encode();
  WGPUBuffer spare = spare_block_.get();
  int buffer = first_extent_buffer;
  for (const cache_extent& extent : model_.cache.extents) {
    WGPUBuffer own = memory_.buffers()[buffer++].get();
    const std::size_t bytes = block_bytes(extent);
    if (extent.kind != kind) continue;
    wgpuCommandEncoderCopyBufferToBuffer(encoder.get(), own, from * bytes, spare, 0, bytes);
    wgpuCommandEncoderCopyBufferToBuffer(encoder.get(), spare, 0, own, to * bytes, bytes);
  }
  device_.submit(device_.finish(std::move(encoder)));
}

/// A cache is moved in whole pages.
device_cache::place device_cache::locate(std::size_t offset, std::size_t bytes) const {
  int buffer = first_extent_buffer;
  for (const cache_extent& extent : model_.cache.extents) {
    const std::size_t within = offset - extent.offset;
    const std::size_t own = block_bytes(extent);
    if (within < extent.block_bytes * cache_sizes(model_.info).count(extent.kind))
      return {buffer, extent.cache.tile_bytes != 0 ? own : bytes,
              within / extent.block_bytes * own + within % extent.block_bytes, &extent.cache};
    ++buffer;
  }
  fail("no layer's cache has the offset ", offset);
}

void device_cache::read(std::size_t offset, std::span<byte> to) {
  const place own = locate(offset, to.size());
  const byte* from = readback_.fetch(device_.encode(), memory_.buffers()[own.buffer], own.bytes, own.offset);
  for_each_part(*own.cache, to.size(), [&](std::size_t there, std::size_t here, std::size_t bytes) {
    std::memcpy(&to[here], from + there, bytes);
  });
}

void device_cache::write(std::size_t offset, std::span<const byte> from) const {
  const place own = locate(offset, from.size());
  std::vector<byte> to(own.bytes);
  for_each_part(*own.cache, from.size(), [&](std::size_t there, std::size_t here, std::size_t bytes) {
    std::memcpy(&to[there], &from[here], bytes);
  });
  memory_.send(own.buffer, std::span(to), own.offset);
}

}  // namespace tgraph::webgpu::detail
