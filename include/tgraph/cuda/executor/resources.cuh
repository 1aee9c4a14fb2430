#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/cuda/device/arithmetic.hpp>

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <memory>
#include <type_traits>

// Owners of CUDA objects.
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

}  // namespace tgraph::gpu::detail
