#pragma once

#include <tgraph/cuda/device/memory_access.cuh>
#include <tgraph/cuda/executor/memory/allocation.cuh>

#include <set>
#include <span>
#include <string>
#include <vector>

namespace tgraph::gpu::detail {

TGRAPH_HOST_DEVICE std::uint64_t test_pattern(int index, int writer) {
  return (index + 1 + (std::uint64_t{1} << 32) * writer) * 0x9e3779b97f4a7c15;
}

template <int = 0> __global__ void write_pattern(std::uint64_t* to, int writer) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  store_to_peer(to + index, test_pattern(index, writer));
}

/// Whether what one GPU stores, and what it copies, reaches another's memory. Some boards say so, and corrupt it.
inline bool pattern_arrives(int from, int to) {
  constexpr int count = 1 << 14;
  constexpr std::size_t bytes = count * sizeof(std::uint64_t);
  const device_scope reader(to);
  const owned_bytes far = allocate_on_device(2 * bytes, nullptr);
  std::vector<std::uint64_t> found(2 * count);
  const owned_stream reading = make_stream();
  check(cudaMemsetAsync(far.get(), 0, 2 * bytes, reading.get()), "testing peer access");
  check(cudaStreamSynchronize(reading.get()), "testing peer access");
  {
    const device_scope writer(from);
    const owned_bytes near = allocate_on_device(bytes, nullptr);
    const owned_stream writing = make_stream();
    for (byte* each : {far.get(), near.get()})
      write_pattern<><<<count / 256, 256, 0, writing.get()>>>(reinterpret_cast<std::uint64_t*>(each), from);
    check(cudaGetLastError(), "testing peer access");
    check(cudaMemcpyPeerAsync(far.get() + bytes, to, near.get(), from, bytes, writing.get()), "testing peer access");
    check(cudaStreamSynchronize(writing.get()), "testing peer access");
  }
  check(cudaMemcpyAsync(found.data(), far.get(), 2 * bytes, cudaMemcpyDeviceToHost, reading.get()),
        "testing peer access");
  check(cudaStreamSynchronize(reading.get()), "testing peer access");
  for (int i = 0; i < 2 * count; ++i)
    if (found[i] != test_pattern(i % count, from)) return false;
  return true;
}

/// Lets each of the GPUs reach the others' memory. Where that fails, it says why, and copies go through the host.
inline std::string connect_gpus(std::span<const int> gpus, bool (*arrives)(int from, int to) = pattern_arrives) {
  std::string obstacle;
  const std::set<int> all(gpus.begin(), gpus.end());
  for (const int from : all)
    for (const int to : all) {
      const device_scope scope(from);
      const cudaError_t status = from == to ? cudaSuccess : cudaDeviceEnablePeerAccess(to, 0);
      static_cast<void>(cudaGetLastError());
      if (status != cudaSuccess && status != cudaErrorPeerAccessAlreadyEnabled) {
        obstacle = concatenate("GPU ", from, " has no access to the memory of GPU ", to);
      } else if (!arrives(from, to)) {
        obstacle = concatenate("what GPU ", from, " writes to the memory of GPU ", to, " arrives damaged");
        if (from != to) check(cudaDeviceDisablePeerAccess(to), "turning peer access off");
      }
    }
  return obstacle;
}

}  // namespace tgraph::gpu::detail
