#pragma once

#include <tgraph/backend/ordered_cells.hpp>

#include "webgpu/memory.hpp"

namespace tgraph::webgpu::detail {

/// A model's cache on a device. It is a `cache_memory`.
class device_cache : public ordered_cells {
 public:
  device_cache(const device_queue& device, const bound_model& model, const device_memory& memory);

  void copy_block(block_kind kind, int from, int to) const;

  void read(std::size_t offset, std::span<byte> to);
  void write(std::size_t offset, std::span<const byte> from) const;

 private:
  struct place {
    int buffer;
    std::size_t bytes;
    std::size_t offset;
    const cache_view* cache;
  };

  place locate(std::size_t offset, std::size_t bytes) const;

  const device_queue& device_;
  const bound_model& model_;
  const device_memory& memory_;
  owned_buffer spare_block_;  ///< A buffer cannot be copied to itself.
  readback readback_;         ///< Its own, as the last logits stay valid while a sequence is saved.
};

}  // namespace tgraph::webgpu::detail
