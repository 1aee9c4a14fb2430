#pragma once

#include <span>
#include <vector>

#include "webgpu/readback.hpp"
#include "webgpu/schedule.hpp"

namespace tgraph::webgpu::detail {

/// A schedule's buffers on a device.
class device_memory {
 public:
  /// Allocates them all, and uploads the weights.
  device_memory(const device_queue& device, const schedule& step, const options& wanted);

  std::span<const owned_buffer> buffers() const { return buffers_; }

  template <class T> void send(int buffer, std::span<T> values, std::size_t offset = 0) const {
    device_.write(buffers_[buffer].get(), offset, std::as_bytes(values));
  }

  /// One of a step's results, as `readback` gives it.
  const byte* fetch(owned_encoder encoder, int buffer, std::size_t bytes) {
    return results_.fetch(std::move(encoder), buffers_[buffer], bytes);
  }
  void wait() { fetch(device_.encode(), step_buffer, 0); }

 private:
  void upload_weights(const schedule& step, const options& wanted);

  const device_queue& device_;
  std::vector<owned_buffer> buffers_;
  readback results_;
};

}  // namespace tgraph::webgpu::detail
