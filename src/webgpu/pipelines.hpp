#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "webgpu/device.hpp"
#include "webgpu/schedule.hpp"

namespace tgraph::webgpu::detail {

/// A schedule's dispatches on a device. Each is compiled and bound when a step first needs it.
class pipelines {
 public:
  pipelines(const device_queue& device, std::span<const dispatch> dispatches, std::span<const owned_buffer> buffers);

  /// Adds one pass with those of the dispatches for which `workgroups` gives any.
  void encode(WGPUCommandEncoder encoder, const std::function<grid(const dispatch&)>& workgroups);

 private:
  struct pipeline {
    owned<WGPUBindGroupLayout, wgpuBindGroupLayoutRelease> layout;
    owned<WGPUComputePipeline, wgpuComputePipelineRelease> code;
  };

  struct bound_dispatch {
    std::size_t arguments_offset;
    WGPUComputePipeline code = nullptr;
    owned<WGPUBindGroup, wgpuBindGroupRelease> bindings{};
  };

  const pipeline& compile(const dispatch& wanted);
  void bind(const dispatch& wanted, bound_dispatch& own);

  const device_queue& device_;
  std::span<const dispatch> dispatches_;
  std::span<const owned_buffer> buffers_;
  owned_buffer arguments_;
  std::map<const std::string*, pipeline> compiled_;
  std::vector<bound_dispatch> bound_;
};

}  // namespace tgraph::webgpu::detail
