#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>

#include <concepts>
#include <cstddef>

// A long product takes the rows of its input a block at a time. These say which rows, with which weights, and where
// their results go.
namespace tgraph::gpu::detail {

struct alignas(16) token_block {
  int first;  ///< A multiple of eight.
  int end;    ///< May lie beyond the block.
  int expert;
};

/// Row `t` is token `t`.
struct dense_blocks {
  static constexpr bool are_sorted = false;
  int tokens;

  TGRAPH_DEVICE token_block operator()(int index, int size) const { return {index * size, tokens, 0}; }
  TGRAPH_DEVICE int first_unit(const token_block& /*block*/, int /*part*/) const { return 0; }
  TGRAPH_DEVICE int owner(int row) const { return row; }
  TGRAPH_DEVICE std::size_t place(int token, int token_stride) const {
    return std::size_t{static_cast<word>(token)} * static_cast<word>(token_stride);
  }
};

/// A row is one choice of one token, and a block's rows all chose the same expert. Earlier kernels write the arrays.
struct expert_blocks {
  static constexpr bool are_sorted = true;
  static constexpr int rank_bits = 5;
  int* count;
  token_block* blocks;
  int* owners;  ///< Each row's token, and below it the rank of its choice.
  int* rows;    ///< Of each choice, which goes by the number `token * used + rank`.
  int* places;  ///< Of each choice: its block's index times the size of a block, plus its row's place in there.
  int results_each;
  int panel_strides[2];

  TGRAPH_DEVICE token_block operator()(int index, int /*size*/) const { return blocks[index]; }
  TGRAPH_DEVICE int first_unit(const token_block& block, int part) const {
    return block.expert * (part == 0 ? panel_strides[0] : panel_strides[1]);
  }
  TGRAPH_DEVICE int owner(int row) const { return owners[row]; }
  TGRAPH_DEVICE std::size_t place(int owner, int token_stride) const {
    return std::size_t{1} * (owner >> rank_bits) * token_stride + (owner & ((1 << rank_bits) - 1)) * results_each;
  }
};

template <class T>
concept token_blocks = std::same_as<T, dense_blocks> || std::same_as<T, expert_blocks>;

}  // namespace tgraph::gpu::detail
