#pragma once

#include <tgraph/backend/cache_cells.hpp>
#include <tgraph/base/hash.hpp>
#include <tgraph/plan/cache_layout.hpp>

#include <concepts>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

// A sequence's cache in the form in which it is saved, which is the same for all back ends. Layer after layer, a cache
// is [position][head] cells from the start of its window, and a state is its last few tokens' floats, oldest first. A
// cell is halves padded to a multiple of 16, or blocks of rotated values. Kept rows are halves, in order. No other cell
// of a page is saved, as it may be another user's.
namespace tgraph::detail {

/// One pass through a sequence's cache. Several back ends continue it in turn.
struct cache_transfer {
  int slot;
  int tokens;
  std::span<const int> page_table;
  byte* saved = nullptr;           ///< Gets the cache, unless it is null.
  const byte* restored = nullptr;  ///< Replaces the cache, unless it is null.
  bool is_unrotated = false;       ///< As quantised cells are in format version 1.

  std::size_t bytes = 0;    ///< So far.
  running_hash shapes{};    ///< Of all that decides what those mean.
  bool is_partial = false;  ///< It has too little for a shorter sequence.
};

/// What a back end lends for that. Offsets are into its caches, and a cell is in a tile in host memory.
template <class T>
concept cache_memory =
    requires(T& memory, std::size_t offset, std::span<byte> bytes, const cache_view& cache, byte* at) {
      memory.read(offset, bytes);
      memory.write(offset, std::span<const byte>(bytes));
      memory.read_cell(cache, at, 0, at);
      memory.write_cell(cache, at, 0, at);
    };

inline std::vector<byte> rotated_cell(const cache_view& cache, const byte* unrotated) {
  std::vector<float> head(round_up(cache.head_size, 32));
  std::vector<byte> cell(cache.tile_bytes / tile_positions);
  decode_cell(cache.type, unrotated, std::span(head).first(cache.head_size));
  encode_cell(cache, head.data(), cell.data());
  return cell;
}

void transfer_pages(const cache_extent& extent, cache_memory auto& memory, cache_transfer& pass) {
  const cache_view& cache = extent.cache;
  const std::size_t cell_bytes = cache.tile_bytes / tile_positions;
  const int first = extent.window > 0 ? greater(0, pass.tokens + 1 - extent.window) : 0;
  std::size_t next = std::exchange(pass.bytes, pass.bytes + cell_bytes * cache.heads * (pass.tokens - first));
  pass.shapes.add(cache.heads).add(cache.head_size).add(static_cast<int>(cache.type)).add(first);
  pass.is_partial = pass.is_partial || first > 0;
  if (pass.saved == nullptr && pass.restored == nullptr) return;

  std::vector<byte> page(extent.block_bytes);
  for (int index = first; index < pass.tokens;) {
    const int entry = index / page_positions;
    const std::size_t offset = extent.offset + pass.page_table[cache.table_offset + entry] * extent.block_bytes;
    pass.saved != nullptr ? memory.read(offset, page) : static_cast<void>(std::memset(page.data(), 0, page.size()));
    for (; index < lesser(pass.tokens, (entry + 1) * page_positions); ++index)
      for (int head = 0; head < cache.heads; ++head, next += cell_bytes) {
        byte* tile = page.data() + cache.tile_offset(head, index);
        if (pass.saved != nullptr) {
          memory.read_cell(cache, tile, index % tile_positions, pass.saved + next);
        } else if (pass.is_unrotated && cache.rotation > 1) {
          memory.write_cell(cache, tile, index % tile_positions, rotated_cell(cache, pass.restored + next).data());
        } else {
          memory.write_cell(cache, tile, index % tile_positions, pass.restored + next);
        }
      }
    if (pass.restored != nullptr) memory.write(offset, page);
  }
}

void transfer_rows(const cache_extent& extent, cache_memory auto& memory, cache_transfer& pass) {
  const rows_view& rows = extent.rows;
  const int end = pass.tokens / rows.ratio;
  int first = greater(0, pass.tokens + 1 - extent.window) / rows.ratio;
  pass.shapes.add(rows.row_bytes).add(rows.ratio).add(first);
  pass.is_partial = pass.is_partial || first > 0;
  while (first < end) {
    const int page_end = round_up((first + 1) * rows.ratio, page_positions);
    const int count = lesser(end, page_end / rows.ratio) - first;
    const std::size_t size = std::size_t{1} * count * rows.row_bytes;
    const auto offset = [&] { return extent.offset + rows.offset(pass.page_table.data(), first); };
    if (pass.saved != nullptr) memory.read(offset(), {pass.saved + pass.bytes, size});
    if (pass.restored != nullptr) memory.write(offset(), {pass.restored + pass.bytes, size});
    pass.bytes += size;
    first += count;
  }
}

/// Snapshots for going back are left out.
void transfer_state(const cache_extent& extent, cache_memory auto& memory, cache_transfer& pass) {
  const std::size_t size = sizeof(float) * extent.state.size;
  const int first = greater(0, pass.tokens - extent.state.lookback);
  pass.shapes.add(size).add(first);
  pass.is_partial = true;
  for (int index = first; index < pass.tokens; ++index, pass.bytes += size) {
    const std::size_t offset = extent.offset + pass.slot * extent.block_bytes + index % extent.state.slots * size;
    if (pass.saved != nullptr) memory.read(offset, {pass.saved + pass.bytes, size});
    if (pass.restored != nullptr) memory.write(offset, {pass.restored + pass.bytes, size});
  }
}

void transfer_cache(const cache_layout& layout, cache_memory auto&& memory, cache_transfer& pass) {
  for (const cache_extent& extent : layout.extents) {
    if (extent.kind == block_kind::state) {
      transfer_state(extent, memory, pass);
    } else {
      extent.rows.ratio > 0 ? transfer_rows(extent, memory, pass) : transfer_pages(extent, memory, pass);
    }
  }
}

}  // namespace tgraph::detail
