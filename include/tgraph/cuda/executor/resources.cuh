#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/cuda/device/wgmma.cuh>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>

// Owners of CUDA objects, and what the library needs to know of a GPU.
namespace tgraph::gpu::detail {

inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // The host program's next check should not find our error.
  const bool lacks_memory = status == cudaErrorMemoryAllocation;
  fail(lacks_memory ? error_kind::out_of_memory : error_kind::device_failure, lacks_memory ? "too little memory: " : "",
       "CUDA failed while ", doing, ": ", cudaGetErrorString(status));
}

template <auto Destroy> struct destroyer {
  void operator()(auto* handle) const { static_cast<void>(Destroy(handle)); }
};

template <class Handle, auto Destroy> using owned = std::unique_ptr<std::remove_pointer_t<Handle>, destroyer<Destroy>>;

using owned_stream = owned<cudaStream_t, cudaStreamDestroy>;

using owned_event = owned<cudaEvent_t, cudaEventDestroy>;

inline owned_event make_event(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return owned_event(event);
}

inline owned_stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return owned_stream(stream);
}

inline std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Makes a GPU current for a scope.
class device_scope {
 public:
  explicit device_scope(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "finding the current GPU");
    if (previous_ != device_) check(cudaSetDevice(device_), "selecting the GPU");
  }
  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;
  ~device_scope() {
    if (previous_ != device_) static_cast<void>(cudaSetDevice(previous_));
  }

 private:
  int device_;
  int previous_ = 0;
};

/// Names a scope for profilers.
struct named_range {
  explicit named_range(const char* name) { nvtxRangePushA(name); }
  named_range(const named_range&) = delete;
  named_range& operator=(const named_range&) = delete;
  ~named_range() { nvtxRangePop(); }
};

/// Its attributes tell the host which code the GPU would run.
template <int = 0> __global__ void __launch_bounds__(has_wgmma ? 128 : 32) report_architecture() {}

/// The current GPU.
struct card {
  int device = 0;
  std::string name;
  int multiprocessors = 0;
  int capability = 0;    ///< 90 for Hopper.
  int compiled_for = 0;  ///< Of the code that it would run, which may be older.
  int shared_bytes = 0;  ///< The most for one block.
  int l2_bytes = 0;
  bool has_wgmma = false;
  double bytes_per_nanosecond = 0;

  card() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    static_cast<void>(cudaGetLastError());
    require(status == cudaSuccess && count > 0, error_kind::device_failure,
            "there is no usable NVIDIA GPU: ", cudaGetErrorString(status));
    check(cudaGetDevice(&device), "finding the current GPU");
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "reading the GPU's properties");
    name = properties.name;
    multiprocessors = properties.multiProcessorCount;
    capability = 10 * properties.major + properties.minor;
    shared_bytes = static_cast<int>(properties.sharedMemPerBlockOptin);
#ifdef TGRAPH_MOST_SHARED_BYTES  // For trying a smaller GPU's code on a larger one.
    shared_bytes = lesser(shared_bytes, TGRAPH_MOST_SHARED_BYTES);
#endif
    l2_bytes = properties.l2CacheSize;
    int kilohertz = 0;
    check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, device), "reading the GPU's properties");
    bytes_per_nanosecond = 2e-6 * kilohertz * properties.memoryBusWidth / 8;

    cudaFuncAttributes code{};
    const cudaError_t found = cudaFuncGetAttributes(&code, report_architecture<>);
    const bool has_code = found != cudaErrorNoKernelImageForDevice && found != cudaErrorInvalidDeviceFunction;
    static_cast<void>(cudaGetLastError());
    require(capability >= 80, error_kind::device_failure, "the ", name,
            " is too old: compute capability 8.0 or later is needed");
    require(has_code, error_kind::device_failure, "this program has no code for the ", name,
            "; build it with -DCMAKE_CUDA_ARCHITECTURES=", capability);
    check(found, "loading this program's kernels");
    compiled_for = code.ptxVersion;
    has_wgmma = code.maxThreadsPerBlock == 128;
  }
};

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
    if (is_there) detail::card();
    return {};
  } catch (const error& failure) {
    return failure.what();
  }
}

/// Whether the current CUDA device is one that this program has code for.
inline bool is_available() {
  try {
    return detail::card().multiprocessors > 0;
  } catch (const error&) {
    return false;
  }
}

}  // namespace tgraph::gpu
