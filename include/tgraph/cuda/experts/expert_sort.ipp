#pragma once

#include <tgraph/cuda/experts/expert_sort.cuh>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>

#include <cub/block/block_scan.cuh>

namespace tgraph::gpu::detail {

inline constexpr int sorting_threads = 1024;

/// Gives each thread the next row of its expert, in the order of the threads. The first `count` have a choice.
TGRAPH_DEVICE int take_rows_in_order(int* next_rows, int expert, int count) {
  const int lane = threadIdx.x % 32;
  const word peers = __match_any_sync(all_lanes, threadIdx.x < count ? expert : -1);
  const int before = __popc(peers & ((1U << lane) - 1));
  int first = 0;
  TGRAPH_ROLLED
  for (int turn = 0; turn < lesser(count, sorting_threads); turn += 32) {
    if (threadIdx.x - lane == turn && threadIdx.x < count && before == 0) {
      first = next_rows[expert];
      next_rows[expert] += __popc(peers);
    }
    __syncthreads();
  }
  return __shfl_sync(all_lanes, first, __ffs(static_cast<int>(peers)) - 1) + before;
}

/// A counting sort in one block. The order within an expert may vary, except where a result would depend on it: under
/// stream-K, each block of rows has its sums cut at other columns.
template <int = 0>
__global__ void __launch_bounds__(sorting_threads)
    sort_choices(const __grid_constant__ expert_choice choice, int tokens, int block_size, expert_blocks to) {
  static_assert(most_experts <= sorting_threads && most_experts_used <= 1 << expert_blocks::rank_bits);
  using scan = cub::BlockScan<int2, sorting_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename scan::TempStorage storage;
  __shared__ int next_rows[sorting_threads];
  __shared__ int rows_to_places[sorting_threads];
  const int choices = tokens * choice.used;
  const auto owner_of = [&](int index) {
    return index / choice.used << expert_blocks::rank_bits | index % choice.used;
  };
  const auto expert_of = [&](int index) {
    return choice.expert_for(*choice.chosen.at(index / choice.used, index % choice.used));
  };
  const auto for_each_choice = [&](std::invocable<int> auto visit) {
#pragma unroll 4
    for (int index = threadIdx.x; index < choices; index += sorting_threads) visit(index);
  };
  const int expert = threadIdx.x;
  next_rows[expert] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  for_each_choice([&](int index) { atomicAdd(&next_rows[expert_of(index)], 1); });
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

  const auto place = [&](int index, int chosen, int row) {
    to.rows[index] = row;
    to.places[index] = row + rows_to_places[chosen];
    to.owners[row] = owner_of(index);
  };
  if (__syncthreads_or(count > block_size && tokens <= stream_k_plan::most_tokens) == 0)
    return for_each_choice([&](int index) {
      const int chosen = expert_of(index);
      place(index, chosen, atomicAdd(&next_rows[chosen], 1));
    });
  for (int first = 0; first < choices; first += sorting_threads) {
    const int index = first + threadIdx.x;
    const int chosen = expert_of(lesser(index, choices - 1));
    const int row = take_rows_in_order(next_rows, chosen, choices - first);
    if (index < choices) place(index, chosen, row);
  }
}

template <int Unused>
void launch_sort(const expert_choice& choice, int block_size, const expert_blocks& to, const launcher& launch) {
  launch(sort_choices<Unused>, {dim3(1), sorting_threads}, choice, launch.tokens, block_size, to);
}

}  // namespace tgraph::gpu::detail
