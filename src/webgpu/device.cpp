#include "webgpu/device.hpp"

#include <tgraph/base/clock.hpp>
#include <tgraph/webgpu/executor.hpp>

#include <unistd.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <vector>

#if __has_include(<wgpu.h>)
#include <wgpu.h>
#endif

namespace tgraph::webgpu {
namespace detail {
namespace {

using owned_instance = owned<WGPUInstance, wgpuInstanceRelease>;
using owned_adapter = owned<WGPUAdapter, wgpuAdapterRelease>;

// NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
constexpr auto native_subgroups = static_cast<WGPUFeatureName>(0x00030021);

std::string text_of(WGPUStringView text) {
  if (text.data == nullptr) return {};
  return text.length == WGPU_STRLEN ? std::string(text.data) : std::string(text.data, text.length);
}

template <class Result> struct answer {
  bool has_come = false;
  Result result{};
  std::string message;

  template <class Status>
  static void receive(Status /*status*/, Result given, WGPUStringView text, void* self, void* /*unused*/) {
    *static_cast<answer*>(self) = {true, given, text_of(text)};
  }

  /// Polling is the one way to wait that every library has. A step of one token is too short to sleep through.
  void await(WGPUInstance instance) const {
    constexpr double longest_spin = 3e4;
    const double start = microseconds_now();
    for (wgpuInstanceProcessEvents(instance); !has_come; wgpuInstanceProcessEvents(instance))
      microseconds_now() - start < longest_spin ? std::this_thread::yield()
                                                : std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
};

owned_instance make_instance() {
  WGPUInstanceDescriptor wanted{};
#if __has_include(<wgpu.h>)     // It would also try OpenGL, which prints complaints where there is no display.
  WGPUInstanceExtras extras{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  extras.chain.sType =
      static_cast<WGPUSType>(WGPUSType_InstanceExtras);  // NOLINT(clang-analyzer-optin.core.EnumCastOutOfRange)
  extras.backends = WGPUInstanceBackend_Vulkan;
  wanted.nextInChain = &extras.chain;
#endif
  owned_instance instance(wgpuCreateInstance(&wanted));
  require(instance != nullptr, error_kind::device_failure, "the WebGPU library cannot start");
  return instance;
}

owned_adapter request_adapter(WGPUInstance instance) {
  WGPURequestAdapterOptions options{};
  options.powerPreference = WGPUPowerPreference_HighPerformance;
  answer<WGPUAdapter> found;
  wgpuInstanceRequestAdapter(instance, &options,
                             {nullptr, WGPUCallbackMode_AllowProcessEvents,
                              decltype(found)::receive<WGPURequestAdapterStatus>, &found, nullptr});
  found.await(instance);
  return owned_adapter(found.result);
}

std::optional<adapter_facts> look_for_adapter() {
  // It is never released, so that the driver stays loaded. NVIDIA's can be loaded only so many times in a process.
  static auto* const instance = make_instance().release();
  const owned_adapter adapter = request_adapter(instance);
  WGPUAdapterInfo info = WGPU_ADAPTER_INFO_INIT;
  WGPULimits limits{};
  if (!adapter || wgpuAdapterGetLimits(adapter.get(), &limits) != WGPUStatus_Success ||
      wgpuAdapterGetInfo(adapter.get(), &info) != WGPUStatus_Success)
    return {};
  adapter_facts facts{
      text_of(info.device),
      info.adapterType == WGPUAdapterType_DiscreteGPU || info.adapterType == WGPUAdapterType_IntegratedGPU,
      std::min({limits.maxStorageBufferBindingSize, limits.maxBufferSize, std::uint64_t{1} << 31}) / 256 * 256};

  wgpuAdapterInfoFreeMembers(info);

  WGPUSupportedFeatures features{};
  wgpuAdapterGetFeatures(adapter.get(), &features);
  for (const WGPUFeatureName each : std::span(features.features, features.featureCount)) {
    if (each == WGPUFeatureName_ShaderF16) facts.has_f16 = true;
    if (each == native_subgroups) facts.subgroups = subgroup_support::native;
    if (each == WGPUFeatureName_Subgroups) facts.subgroups = subgroup_support::standard;
  }
  wgpuSupportedFeaturesFreeMembers(features);
  return facts;
}

const std::optional<adapter_facts>& system_adapter() {
  static const std::optional<adapter_facts> found = look_for_adapter();
  return found;
}

}  // namespace

const adapter_facts& find_adapter() {
  const std::optional<adapter_facts>& found = system_adapter();
  if (!found)
    fail(error_kind::device_failure,
         "WebGPU finds no adapter; install your GPU's Vulkan driver and the Vulkan loader, or use the CPU");
  return *found;
}

device_queue::device_queue(const adapter_facts& adapter) : instance_(make_instance()) {
  const owned_adapter chosen = request_adapter(instance_.get());
  require(chosen != nullptr, error_kind::device_failure, "the WebGPU adapter is gone");
  WGPULimits limits = WGPU_LIMITS_INIT;
  limits.maxStorageBufferBindingSize = limits.maxBufferSize = adapter.largest_buffer;
  std::vector<WGPUFeatureName> features;
  if (adapter.subgroups == subgroup_support::native) features.push_back(native_subgroups);
  if (adapter.subgroups == subgroup_support::standard) features.push_back(WGPUFeatureName_Subgroups);
  if (adapter.has_f16) features.push_back(WGPUFeatureName_ShaderF16);

  WGPUDeviceDescriptor wanted = WGPU_DEVICE_DESCRIPTOR_INIT;
  wanted.requiredLimits = &limits;
  wanted.requiredFeatureCount = features.size();
  wanted.requiredFeatures = features.data();
  wanted.deviceLostCallbackInfo = {nullptr, WGPUCallbackMode_AllowProcessEvents,
                                   [](const WGPUDevice* /*device*/, WGPUDeviceLostReason /*reason*/,
                                      WGPUStringView message, void* self, void* /*unused*/) {
                                     static_cast<device_queue*>(self)->note(error_kind::device_failure,
                                                                            "the WebGPU device was lost: ", message);
                                   },
                                   this, nullptr};
  wanted.uncapturedErrorCallbackInfo = {
      nullptr,
      [](const WGPUDevice* /*device*/, WGPUErrorType type, WGPUStringView message, void* self, void* /*unused*/) {
        auto& own = *static_cast<device_queue*>(self);
        if (type != WGPUErrorType_OutOfMemory) return own.note(error_kind::device_failure, "WebGPU failed: ", message);
        own.note(error_kind::out_of_memory,
                 "too little memory on the GPU; use a shorter context, a smaller model or the CPU: ", message);
      },
      this, nullptr};
  answer<WGPUDevice> found;
  wgpuAdapterRequestDevice(chosen.get(), &wanted,
                           {nullptr, WGPUCallbackMode_AllowProcessEvents,
                            decltype(found)::receive<WGPURequestDeviceStatus>, &found, nullptr});
  found.await(instance_.get());
  device_.reset(found.result);
  require(device_ != nullptr, error_kind::device_failure, "the WebGPU adapter cannot be used: ", found.message);
  queue_.reset(wgpuDeviceGetQueue(get()));
}

void device_queue::note(error_kind kind, std::string_view what, WGPUStringView message) {
  if (!failure_) failure_.emplace(kind, concatenate(what, text_of(message)));
}

void device_queue::check() const {
  if (failure_) throw error(*failure_);
}

owned_buffer device_queue::allocate(std::size_t bytes, WGPUBufferUsage usage) const {
  check();
  WGPUBufferDescriptor wanted{};
  wanted.usage = usage;
  wanted.size = round_up(greater<std::size_t>(bytes, 1), 16);
  owned_buffer buffer(wgpuDeviceCreateBuffer(get(), &wanted));
  check();
  return buffer;
}

void device_queue::write(WGPUBuffer to, std::size_t offset, std::span<const std::byte> from) const {
  check();
  if (!from.empty()) wgpuQueueWriteBuffer(queue_.get(), to, offset, from.data(), from.size());
  check();
}

owned_encoder device_queue::encode() const {
  check();
  owned_encoder encoder(wgpuDeviceCreateCommandEncoder(get(), nullptr));
  check();
  return encoder;
}

owned_commands device_queue::finish(owned_encoder encoder) const {
  owned_commands commands(wgpuCommandEncoderFinish(encoder.get(), nullptr));
  check();
  return commands;
}

void device_queue::submit(owned_commands commands) const {
  check();
  WGPUCommandBuffer only = commands.get();
  wgpuQueueSubmit(queue_.get(), 1, &only);
  check();
}

const byte* device_queue::map(WGPUBuffer buffer, std::size_t bytes) const {
  check();
  answer<bool> mapped;
  wgpuBufferMapAsync(buffer, WGPUMapMode_Read, 0, bytes,
                     {nullptr, WGPUCallbackMode_AllowProcessEvents,
                      [](WGPUMapAsyncStatus status, WGPUStringView message, void* self, void* /*unused*/) {
                        decltype(mapped)::receive(status, status == WGPUMapAsyncStatus_Success, message, self, nullptr);
                      },
                      &mapped, nullptr});
  mapped.await(instance_.get());
  check();
  require(mapped.result, error_kind::device_failure, "WebGPU cannot give a step's results: ", mapped.message);
  return static_cast<const byte*>(wgpuBufferGetConstMappedRange(buffer, 0, bytes));
}

}  // namespace detail

bool is_available() {
  // Asking loads every driver, which takes a tenth of a second.
  const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
  if (std::ranges::none_of(std::array{"/dev/dri", "/dev/nvidiactl", "/dev/dxg"}, exists)) return false;
  const std::optional<detail::adapter_facts>& found = detail::system_adapter();
  return found && found->is_hardware;
}

}  // namespace tgraph::webgpu
