#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>

#include <webgpu.h>
#include <concepts>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include "webgpu/adapter.hpp"

namespace tgraph::webgpu::detail {

template <auto Release> struct releaser {
  void operator()(auto* handle) const { Release(handle); }
};
template <class Handle, void (*Release)(Handle)>
using owned = std::unique_ptr<std::remove_pointer_t<Handle>, releaser<Release>>;

using owned_buffer = owned<WGPUBuffer, wgpuBufferRelease>;
using owned_encoder = owned<WGPUCommandEncoder, wgpuCommandEncoderRelease>;
using owned_commands = owned<WGPUCommandBuffer, wgpuCommandBufferRelease>;

inline WGPUStringView view_of(std::string_view text) { return {text.data(), text.size()}; }

/// A device with a browser's default limits, but for the size of its buffers. Once it has failed, every call throws:
/// wgpu-native ends the process if it is handed work that holds an error.
class device_queue {
 public:
  explicit device_queue(const adapter_facts& adapter);
  device_queue(const device_queue&) = delete;
  device_queue& operator=(const device_queue&) = delete;
  ~device_queue() = default;

  WGPUDevice get() const { return device_.get(); }
  void check() const;

  /// It holds zeros.
  owned_buffer allocate(std::size_t bytes, WGPUBufferUsage usage) const;
  void write(WGPUBuffer to, std::size_t offset, std::span<const std::byte> from) const;

  owned_encoder encode() const;
  owned_commands finish(owned_encoder encoder) const;
  void submit(owned_commands commands) const;

  /// Waits for all that was submitted. The bytes are valid until the buffer is unmapped.
  const tgraph::detail::byte* map(WGPUBuffer buffer, std::size_t bytes) const;

 private:
  void note(error_kind kind, std::string_view what, WGPUStringView message);

  std::optional<error> failure_;
  owned<WGPUInstance, wgpuInstanceRelease> instance_;
  owned<WGPUDevice, wgpuDeviceRelease> device_;
  owned<WGPUQueue, wgpuQueueRelease> queue_;
};

}  // namespace tgraph::webgpu::detail
