#pragma once

#include <tgraph/cuda/experts/expert_sort.cuh>

#include <cub/block/block_scan.cuh>

namespace tgraph::gpu::detail {

inline constexpr int sorting_threads = 1024;

/// A counting sort in one block. The order within an expert varies, but no result depends on it.
template <int = 0>
__global__ void __launch_bounds__(sorting_threads)
    sort_choices(const __grid_constant__ expert_choice choice, int tokens, int block_size, expert_blocks to) {
  static_assert(most_experts <= sorting_threads && most_experts_used <= 1 << expert_blocks::rank_bits);
  using scan = cub::BlockScan<int2, sorting_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename scan::TempStorage storage;
  __shared__ int next_rows[sorting_threads];
  __shared__ int rows_to_places[sorting_threads];
  const auto for_each_choice = [&](auto visit) {
#pragma unroll 4
    for (int index = threadIdx.x; index < tokens * choice.used; index += sorting_threads) {
      const int token = index / choice.used;
      const int rank = index - token * choice.used;
      visit(index, token << expert_blocks::rank_bits | rank, choice.expert_for(*choice.chosen.at(token, rank)));
    }
  };
  const int expert = threadIdx.x;
  next_rows[expert] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  for_each_choice([&](int /*index*/, int /*owner*/, int chosen) { atomicAdd(&next_rows[chosen], 1); });
  __syncthreads();
  const int count = next_rows[expert];
  int2 earlier;  // Rows and blocks.
  scan(storage).ExclusiveScan(int2{round_up(count, matmul_input::group_tokens), divide_up(count, block_size)}, earlier,
                              int2{}, [](int2 a, int2 b) { return int2{a.x + b.x, a.y + b.y}; });
  next_rows[expert] = earlier.x;
  rows_to_places[expert] = earlier.y * block_size - earlier.x;
  for (int first = 0; first < count; first += block_size)
    to.blocks[earlier.y++] = {earlier.x + first, earlier.x + count, expert};
  if (expert == sorting_threads - 1) *to.count = earlier.y;
  __syncthreads();
  for_each_choice([&](int index, int owner, int chosen) {
    const int row = to.rows[index] = atomicAdd(&next_rows[chosen], 1);
    to.places[index] = row + rows_to_places[chosen];
    to.owners[row] = owner;
  });
}

template <int Unused>
void launch_sort(const expert_choice& choice, int block_size, const expert_blocks& to, const launcher& launch) {
  launch(sort_choices<Unused>, {dim3(1), sorting_threads}, choice, launch.tokens, block_size, to);
}

}  // namespace tgraph::gpu::detail
