#pragma once

#include <tgraph/cuda/executor/current_gpu.cuh>
#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/formats/elements.hpp>

#include <algorithm>
#include <concepts>
#include <cstdio>
#include <vector>

namespace tgraph::benchmarks {

using gpu::detail::check;

template <class T> gpu::detail::owned_bytes upload(const std::vector<T>& values) {
  auto memory = gpu::detail::allocate_on_device(values.size() * sizeof(T));
  check(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice), "copying");
  return memory;
}

/// Magnitudes from 1/8 to 2, which also make ordinary floats. Zeros would run faster than real data.
template <int = 0> __global__ void fill_with_halves(std::uint16_t* to, std::size_t count) {
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) to[index] = ((index * index * 0x9e3779b97f4a7c15U >> 40) & 0x8fff) | 0x3000;
}

inline gpu::detail::owned_bytes random_halves(std::size_t count) {
  auto memory = gpu::detail::allocate_on_device(2 * count);
  fill_with_halves<><<<detail::divide_up(count, 256), 256>>>(reinterpret_cast<std::uint16_t*>(memory.get()), count);
  return memory;
}

/// The median of 21 runs on the default stream, after a warm-up.
inline double seconds(std::invocable auto run) {
  std::vector<gpu::detail::owned<cudaEvent_t, cudaEventDestroy>> events;
  for (int i = 0; i < 22; ++i) {
    run();
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), "creating an event");
    check(cudaEventRecord(events.emplace_back(event).get()), "recording an event");
  }
  check(cudaDeviceSynchronize(), "running a benchmark");
  std::vector<float> times(events.size() - 1);
  for (std::size_t i = 0; i < times.size(); ++i)
    check(cudaEventElapsedTime(&times[i], events[i].get(), events[i + 1].get()), "reading an event");
  std::ranges::sort(times);
  return 1e-3 * times[times.size() / 2];
}

/// A benchmark's `main`.
inline int run(std::invocable auto measure) {
  try {
    std::printf("%s\n", gpu::detail::current_gpu().name.c_str());
    measure();
    return 0;
  } catch (const error& fault) {
    static_cast<void>(std::fprintf(stderr, "%s\n", fault.what()));
    return 1;
  }
}

}  // namespace tgraph::benchmarks
