#include "webgpu/pipelines.hpp"

namespace tgraph::webgpu::detail {

pipelines::pipelines(const device_queue& device, std::span<const dispatch> dispatches,
                     std::span<const owned_buffer> buffers)
    : device_(device), dispatches_(dispatches), buffers_(buffers) {
  constexpr int alignment = 256;
  std::vector<std::uint32_t> words;
  for (const dispatch& each : dispatches) {
    bound_.push_back({4 * words.size()});
    words.insert(words.end(), each.arguments.begin(), each.arguments.end());
    words.resize(round_up(words.size(), alignment / 4));
  }
  arguments_ = device.allocate(4 * words.size(), WGPUBufferUsage_Uniform | WGPUBufferUsage_CopyDst);
  device.write(arguments_.get(), 0, std::as_bytes(std::span(words)));
}

const pipelines::pipeline& pipelines::compile(const dispatch& wanted) {
  pipeline& made = compiled_[wanted.source];
  if (made.code) return made;
  std::vector<WGPUBindGroupLayoutEntry> entries(1 + wanted.bindings.size());
  for (std::uint32_t i = 0; i < entries.size(); ++i) {
    entries[i].binding = i;
    entries[i].visibility = WGPUShaderStage_Compute;
    entries[i].buffer.type = i == 0                              ? WGPUBufferBindingType_Uniform
                             : wanted.bindings[i - 1].is_written ? WGPUBufferBindingType_Storage
                                                                 : WGPUBufferBindingType_ReadOnlyStorage;
  }
  const WGPUBindGroupLayoutDescriptor bindings{nullptr, {}, entries.size(), entries.data()};
  made.layout.reset(wgpuDeviceCreateBindGroupLayout(device_.get(), &bindings));
  WGPUBindGroupLayout only = made.layout.get();
  WGPUPipelineLayoutDescriptor groups{};
  groups.bindGroupLayoutCount = 1;
  groups.bindGroupLayouts = &only;
  const owned<WGPUPipelineLayout, wgpuPipelineLayoutRelease> layout(
      wgpuDeviceCreatePipelineLayout(device_.get(), &groups));

  WGPUShaderSourceWGSL source{{nullptr, WGPUSType_ShaderSourceWGSL}, view_of(*wanted.source)};
  const WGPUShaderModuleDescriptor text{&source.chain, {}};
  const owned<WGPUShaderModule, wgpuShaderModuleRelease> module(wgpuDeviceCreateShaderModule(device_.get(), &text));
  device_.check();
  const WGPUComputePipelineDescriptor whole{
      nullptr, {}, layout.get(), {nullptr, module.get(), view_of("main"), 0, nullptr}};
  made.code.reset(wgpuDeviceCreateComputePipeline(device_.get(), &whole));
  device_.check();
  return made;
}

void pipelines::bind(const dispatch& wanted, bound_dispatch& own) {
  const pipeline& code = compile(wanted);
  std::vector<WGPUBindGroupEntry> entries(1 + wanted.bindings.size());
  for (std::uint32_t i = 0; i < entries.size(); ++i) {
    entries[i].binding = i;
    entries[i].buffer = i == 0 ? arguments_.get() : buffers_[wanted.bindings[i - 1].buffer].get();
    entries[i].offset = i == 0 ? own.arguments_offset : 0;
    entries[i].size = i == 0 ? 4 * wanted.arguments.size() : WGPU_WHOLE_SIZE;
  }
  const WGPUBindGroupDescriptor group{nullptr, {}, code.layout.get(), entries.size(), entries.data()};
  own.bindings.reset(wgpuDeviceCreateBindGroup(device_.get(), &group));
  device_.check();
  own.code = code.code.get();
}

void pipelines::encode(WGPUCommandEncoder encoder, const std::function<grid(const dispatch&)>& workgroups) {
  const owned<WGPUComputePassEncoder, wgpuComputePassEncoderRelease> pass(
      wgpuCommandEncoderBeginComputePass(encoder, nullptr));
  for (std::size_t i = 0; i < dispatches_.size(); ++i) {
    const auto [x, y, z] = workgroups(dispatches_[i]);
    if (x == 0) continue;
    if (bound_[i].code == nullptr) bind(dispatches_[i], bound_[i]);
    wgpuComputePassEncoderSetPipeline(pass.get(), bound_[i].code);
    wgpuComputePassEncoderSetBindGroup(pass.get(), 0, bound_[i].bindings.get(), 0, nullptr);
    wgpuComputePassEncoderDispatchWorkgroups(pass.get(), x, y, z);
  }
  wgpuComputePassEncoderEnd(pass.get());
}

}  // namespace tgraph::webgpu::detail
