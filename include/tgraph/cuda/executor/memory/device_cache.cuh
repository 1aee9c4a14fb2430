#pragma once

#include <tgraph/backend/cache_transfer.hpp>
#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/executor/memory/cache_tiles.hpp>

#include <span>

namespace tgraph::gpu::detail {

/// Changes to the page tables travel with a launch, since a step that is still queued must not see them.
struct page_changes {
  static constexpr int most = 256;

  std::size_t entries[most];
  int pages[most];
};

template <int = 0> __global__ void change_pages(const __grid_constant__ page_changes changes, int* tables) {
  tables[changes.entries[threadIdx.x]] = changes.pages[threadIdx.x];
}

/// y counts the layers.
template <int = 0> __global__ void copy_words(const word* from, word* to, std::size_t count, std::size_t stride) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    to[blockIdx.y * stride + i] = from[blockIdx.y * stride + i];
}

/// A model's cache and page tables on a GPU. It is a `cache_memory`.
class device_cache : public cache_tile {
 public:
  device_cache(const cache_layout& layout, byte* start, int* tables, const launcher& launch)
      : layout_(layout), start_(start), tables_(tables), launch_(launch) {
    launch_.overlaps = false;
  }

  bool must_send_pages() const { return changed_ == page_changes::most; }

  void map_page(std::size_t entry, int page) {
    int place = 0;
    while (place < changed_ && changes_.entries[place] != entry) ++place;
    changes_.entries[place] = entry;
    changes_.pages[place] = page;
    changed_ = greater(changed_, place + 1);
  }

  void send_pages() {
    if (changed_ > 0) launch_(change_pages<>, {dim3(1), changed_}, changes_, tables_);
    changed_ = 0;
  }

  void copy_block(block_kind kind, int from, int to) const {
    for (const extent_run& run : layout_.runs) {
      if (run.kind != kind) continue;
      auto* const first = reinterpret_cast<word*>(start_ + run.offset);
      const std::size_t words = run.block_bytes / sizeof(word);
      launch_(copy_words<>, {dim3(lesser<std::size_t>(divide_up(words, 1024), 128), run.count), 256},
              first + from * words, first + to * words, words, run.stride / sizeof(word));
    }
  }

  void read(std::size_t offset, std::span<byte> to) const { copy(to.data(), start_ + offset, to.size()); }
  void write(std::size_t offset, std::span<const byte> from) const { copy(start_ + offset, from.data(), from.size()); }

 private:
  void copy(byte* to, const byte* from, std::size_t bytes) const {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, launch_.stream), "copying a cache");
    check(cudaStreamSynchronize(launch_.stream), "copying a cache");
  }

  const cache_layout& layout_;
  byte* start_;
  int* tables_;
  launcher launch_;
  page_changes changes_{};
  int changed_ = 0;
};

}  // namespace tgraph::gpu::detail
