#pragma once

#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/token_blocks.cuh>
#include <tgraph/plan/stages/experts.hpp>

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

/// It is in expert_sort_kernel.cuh.
template <int = 0>
void launch_sort(const expert_choice& choice, int block_size, int* rows, const expert_blocks& to,
                 const launcher& launch);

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
