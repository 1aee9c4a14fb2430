#pragma once

#include <utility>

#include "webgpu/device.hpp"

namespace tgraph::webgpu::detail {

/// Brings bytes to the host.
class readback {
 public:
  readback(const device_queue& device, std::size_t most_bytes)
      : device_(device), buffer_(device.allocate(most_bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst)) {}

  /// Submits the encoder, and waits for it and for all before it. The bytes are valid until the next call.
  const tgraph::detail::byte* fetch(owned_encoder encoder, const owned_buffer& from, std::size_t bytes,
                                    std::size_t offset = 0) {
    device_.check();
    if (std::exchange(is_mapped_, false)) wgpuBufferUnmap(buffer_.get());
    bytes = tgraph::detail::greater<std::size_t>(bytes, 4);
    wgpuCommandEncoderCopyBufferToBuffer(encoder.get(), from.get(), offset, buffer_.get(), 0, bytes);
    device_.submit(device_.finish(std::move(encoder)));
    const tgraph::detail::byte* start = device_.map(buffer_.get(), bytes);
    is_mapped_ = true;
    return start;
  }

 private:
  const device_queue& device_;
  owned_buffer buffer_;
  bool is_mapped_ = false;
};

}  // namespace tgraph::webgpu::detail
