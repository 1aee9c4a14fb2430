#pragma once

#include <tgraph/cuda/device/limits.hpp>
#include <tgraph/cuda/device/wgmma.cuh>
#include <tgraph/cuda/executor/resources.cuh>

#include <string>

namespace tgraph::gpu::detail {

/// Its attributes tell the host which code the GPU would run.
template <int = 0> __global__ void __launch_bounds__(has_wgmma ? 128 : 32) report_architecture() {}

inline int current_device() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  static_cast<void>(cudaGetLastError());
  require(status == cudaSuccess && count > 0, error_kind::device_failure,
          "there is no usable NVIDIA GPU: ", cudaGetErrorString(status));
  int device = 0;
  check(cudaGetDevice(&device), "finding the current GPU");
  return device;
}

inline int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "reading the GPU's properties");
  return value;
}

/// Throws if this program cannot use it.
inline device_limits current_gpu() {
  const int device = current_device();
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
  device_limits gpu{
      .name = properties.name,
      .capability = 10 * properties.major + properties.minor,
      .multiprocessors = properties.multiProcessorCount,
      .shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin),
      .l2_bytes = properties.l2CacheSize,
      .bytes_per_nanosecond = 2e-6 * attribute_of(device, cudaDevAttrMemoryClockRate) * properties.memoryBusWidth / 8,
      .has_cooperative_launch = attribute_of(device, cudaDevAttrCooperativeLaunch) != 0,
      .is_integrated = properties.integrated != 0};
#ifdef TGRAPH_MOST_SHARED_BYTES  // For trying a smaller GPU's code on a larger one.
  gpu.shared_bytes = lesser(gpu.shared_bytes, TGRAPH_MOST_SHARED_BYTES);
#endif

  cudaFuncAttributes code{};
  const cudaError_t found = cudaFuncGetAttributes(&code, report_architecture<>);
  const bool has_code = found != cudaErrorNoKernelImageForDevice && found != cudaErrorInvalidDeviceFunction;
  static_cast<void>(cudaGetLastError());
  require(gpu.capability >= 80, error_kind::device_failure, "the ", gpu.name,
          " is too old: compute capability 8.0 or later is needed");
  require(has_code, error_kind::device_failure, "this program has no code for the ", gpu.name,
          "; build it with -DCMAKE_CUDA_ARCHITECTURES=", gpu.capability);
  check(found, "loading this program's kernels");
  gpu.compiled_for = code.ptxVersion;
  gpu.has_wgmma = code.maxThreadsPerBlock == 128;
  std::size_t total_bytes = 0;
  check(cudaMemGetInfo(&gpu.free_bytes, &total_bytes), "asking for the free memory");
  return gpu;
}

}  // namespace tgraph::gpu::detail

namespace tgraph::gpu {

/// Why the current CUDA device cannot be used. Empty if it can, or if there is none.
inline std::string obstacle() {
  int driver = 0;
  int count = 0;
  const bool is_there =
      cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0 && cudaGetDeviceCount(&count) != cudaErrorNoDevice;
  static_cast<void>(cudaGetLastError());
  try {
    if (is_there) detail::current_gpu();
    return {};
  } catch (const error& failure) {
    return failure.what();
  }
}

/// Whether the current CUDA device is one that this program has code for.
inline bool is_available() {
  try {
    return detail::current_gpu().multiprocessors > 0;
  } catch (const error&) {
    return false;
  }
}

}  // namespace tgraph::gpu
