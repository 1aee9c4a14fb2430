#pragma once

#include <tgraph/base/host_resources.hpp>
#include <tgraph/cuda/executor/planning/memory_layout.hpp>
#include <tgraph/cuda/executor/resources.cuh>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace tgraph::gpu::detail {

struct memory_return {
  std::shared_ptr<allocator> source;
  std::size_t bytes = 0;
  memory_kind kind = memory_kind::device;

  void operator()(byte* start) const {
    if (source) return source->deallocate(start, bytes, kind);
    static_cast<void>(kind == memory_kind::device ? cudaFree(start) : cudaFreeHost(start));
  }
};

using owned_bytes = std::unique_ptr<byte, memory_return>;

inline owned_bytes allocate(std::size_t bytes, memory_kind kind, const std::shared_ptr<allocator>& source) {
  const bool is_pinned = kind == memory_kind::pinned;
  void* start = nullptr;
  if (bytes == 0) return nullptr;
  if (source) {
    start = source->allocate(bytes, kind);
    require(start != nullptr, error_kind::out_of_memory, "too little memory: the allocator refused ", bytes,
            " bytes of ", is_pinned ? "pinned host" : "GPU", " memory");
  } else if (is_pinned) {
    check(cudaHostAlloc(&start, bytes, cudaHostAllocMapped | cudaHostAllocPortable), "allocating pinned host memory");
  } else {
    check(cudaMalloc(&start, bytes), "allocating GPU memory");
  }
  owned_bytes memory(static_cast<byte*>(start), {source, bytes, kind});
  require(address_of(start) % memory_alignment == 0, "the allocator's memory is not aligned to 256 bytes");
  return memory;
}

inline owned_bytes allocate_on_device(std::size_t bytes, const std::shared_ptr<allocator>& source = nullptr) {
  return allocate(bytes, memory_kind::device, source);
}

inline owned_bytes allocate_pinned(std::size_t bytes, const std::shared_ptr<allocator>& source = nullptr) {
  return allocate(bytes, memory_kind::pinned, source);
}

}  // namespace tgraph::gpu::detail
