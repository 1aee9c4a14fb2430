#pragma once

#include <tgraph/cuda/matmul_input.cuh>
#include <tgraph/cuda/token_blocks.cuh>
#include <tgraph/stages/experts.hpp>

#include <cub/block/block_scan.cuh>

// Sorts a long step's choices by expert, on the device. A choice goes by the number `token * used + rank`.
namespace tgraph::gpu::detail {

/// The input of the experts' matmul has a row for each choice. Each expert's start at a multiple of eight.
struct sorted_input : matmul_input {
  int* rows;  ///< Of each choice.
  int used;
  int input_stride;

  TGRAPH_DEVICE input_row source(int choice) const {
    const int token = choice / used;
    return {token, (choice - token * used) * input_stride, static_cast<const volatile int*>(rows)[choice]};
  }
};

inline constexpr int sorting_threads = 1024;

/// A counting sort in one block. The order within an expert varies, but no result depends on it.
template <int = 0>
__global__ void __launch_bounds__(sorting_threads)
    sort_choices(const __grid_constant__ expert_choice choice, int tokens, int block_size, int* rows,
                 expert_blocks to) {
  static_assert(most_experts <= sorting_threads && most_experts_used <= 1 << expert_blocks::rank_bits);
  using scan = cub::BlockScan<int2, sorting_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename scan::TempStorage storage;
  __shared__ int next_rows[sorting_threads];
  const auto for_each_choice = [&](auto visit) {
#pragma unroll 4
    for (int index = threadIdx.x; index < tokens * choice.used; index += sorting_threads) {
      const int token = index / choice.used;
      const int rank = index - token * choice.used;
      visit(index, token << expert_blocks::rank_bits | rank,
            next_rows[choice.expert_for(*choice.chosen.at(token, rank))]);
    }
  };
  const int expert = threadIdx.x;
  next_rows[expert] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  for_each_choice([](int /*index*/, int /*owner*/, int& count) { atomicAdd(&count, 1); });
  __syncthreads();
  const int count = next_rows[expert];
  int2 earlier;  // Rows and blocks.
  scan(storage).ExclusiveScan(int2{round_up(count, matmul_input::group_tokens), divide_up(count, block_size)}, earlier,
                              int2{}, [](int2 a, int2 b) { return int2{a.x + b.x, a.y + b.y}; });
  next_rows[expert] = earlier.x;
  for (int first = 0; first < count; first += block_size)
    to.blocks[earlier.y++] = {earlier.x + first, earlier.x + count, expert};
  if (expert == sorting_threads - 1) *to.count = earlier.y;
  __syncthreads();
  for_each_choice(
      [&](int index, int owner, int& next_row) { to.owners[rows[index] = atomicAdd(&next_row, 1)] = owner; });
}

/// How much a step's sorted choices can come to, and where they lie in a stage's scratch.
struct sorting_space {
  int choices;
  int rows;
  int blocks;

  sorting_space(const expert_choice& choice, int tokens, int block_size)
      : choices(tokens * choice.used),
        rows(choices + (matmul_input::group_tokens - 1) * lesser(choice.experts, choices)),
        blocks(choices / block_size + lesser(choice.experts, choices)) {}

  std::size_t bytes() const { return round_up(sizeof(token_block) * blocks + sizeof(int) * (choices + rows + 1), 256); }
  token_block* block_list(byte* scratch) const { return reinterpret_cast<token_block*>(scratch); }
  int* choice_rows(byte* scratch) const { return reinterpret_cast<int*>(block_list(scratch) + blocks); }
  int* owners(byte* scratch) const { return choice_rows(scratch) + choices; }
  int* count(byte* scratch) const { return owners(scratch) + rows; }
};

}  // namespace tgraph::gpu::detail
