#pragma once

#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/token_blocks.hpp>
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

#ifdef TGRAPH_WITH_RUNTIME
extern template void prepare_matmul_input(const projection_core&, const sorted_input&, int, const launcher&);
#endif

/// A template, so that only files that call it compile its kernel.
template <int = 0>
void launch_sort(const expert_choice& choice, int block_size, const expert_blocks& to, const launcher& launch);

}  // namespace tgraph::gpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/experts/expert_sort.ipp>
#endif
