#pragma once

#include <tgraph/arrays.hpp>
#include <tgraph/cuda/rowwise/rowwise.cuh>

namespace tgraph::gpu::detail {

inline constexpr int array_warps = 8;

template <class Work>
__global__ void __launch_bounds__(32 * array_warps)
    for_each_index(std::int64_t count, const __grid_constant__ Work work) {
  if (const std::int64_t index = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < count) work(index);
}

template <class Work>
__global__ void __launch_bounds__(32 * array_warps)
    for_each_warp(std::int64_t count, const __grid_constant__ Work work) {
  if (const std::int64_t index = std::int64_t{blockIdx.x} * array_warps + warp_index(); index < count)
    work(warp_team<8>{}, index);
}

template <class Work>
__global__ void __launch_bounds__(32 * array_warps, 6)
    for_each_block(std::int64_t /*count*/, const __grid_constant__ Work work) {
  __shared__ float shared[array_warps];
  work(block_team<array_warps, 16>{shared}, blockIdx.x);
}

}  // namespace tgraph::gpu::detail

namespace tgraph::arrays {

/// Queues an op on a stream of the current device, whose memory the views must be in. It allocates nothing and waits
/// for nothing, so it can be captured in a CUDA graph.
struct on_stream {
  static constexpr bool is_executor = true;

  cudaStream_t stream = nullptr;

  template <class Work> void for_each(std::int64_t count, const Work& work) const {
    launch(gpu::detail::for_each_index<Work>, count, 32 * gpu::detail::array_warps, work);
  }

  template <class Work> void for_each_team(std::int64_t count, int width, const Work& work) const {
    if (width <= 1024) return launch(gpu::detail::for_each_warp<Work>, count, gpu::detail::array_warps, work);
    launch(gpu::detail::for_each_block<Work>, count, 1, work);
  }

  bool copy_pitched(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch, std::size_t bytes,
                    std::size_t rows) const {
    if (rows > 1 && detail::greater(to_pitch, from_pitch) > INT32_MAX) return false;
    gpu::detail::check(
        rows == 1 ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream)
                  : cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, bytes, rows, cudaMemcpyDeviceToDevice, stream),
        "copying an array");
    return true;
  }

 private:
  template <class Work>
  void launch(void (*kernel)(std::int64_t, Work), std::int64_t count, int each_block, const Work& work) const {
    const std::int64_t blocks = detail::divide_up(count, each_block);
    require(blocks <= INT32_MAX, "an op on ", count, " parts is too large for one kernel");
    if (blocks == 0) return;
    const cudaLaunchConfig_t configuration{
        dim3(static_cast<unsigned>(blocks)), dim3(32 * gpu::detail::array_warps), 0, stream, nullptr, 0};
    gpu::detail::check(cudaLaunchKernelEx(&configuration, kernel, count, work), "launching a kernel");
  }
};

}  // namespace tgraph::arrays
