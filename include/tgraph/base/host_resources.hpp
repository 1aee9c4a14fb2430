#pragma once

#include <cstddef>

struct CUstream_st;

// What a host program can lend to a model on a GPU. None of it needs CUDA's headers.
namespace tgraph::gpu {

/// The same type as `cudaStream_t`.
using stream = CUstream_st*;

enum class memory_kind {
  device,  ///< On the current CUDA device.
  pinned,  ///< On the host, where kernels reach it at the same address.
};

/// Where a model gets its memory. Only loading, profiling and destroying the model call it.
class allocator {
 public:
  allocator() = default;
  allocator(const allocator&) = delete;
  allocator& operator=(const allocator&) = delete;
  virtual ~allocator() = default;

  /// Aligned to 256 bytes, and ready for use on the model's stream. Null if there is too little.
  virtual void* allocate(std::size_t bytes, memory_kind kind) = 0;

  /// The model's work on it has finished.
  virtual void deallocate(void* start, std::size_t bytes, memory_kind kind) noexcept = 0;
};

}  // namespace tgraph::gpu
