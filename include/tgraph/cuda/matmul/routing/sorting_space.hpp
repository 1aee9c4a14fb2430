#pragma once

#include <tgraph/cuda/matmul/prefill_shapes.hpp>
#include <tgraph/cuda/matmul/routing/expert_plan.hpp>
#include <tgraph/cuda/matmul/token_blocks.hpp>

namespace tgraph::gpu::detail {

/// How much a step's sorted choices of experts can come to, and where they lie in a stage's scratch.
struct sorting_space {
  int choices;
  int rows;
  int blocks;

  sorting_space(const expert_choice& choice, int tokens, int block_size)
      : choices(tokens * choice.used),
        rows(choices + (matmul_input::group_tokens - 1) * lesser(choice.experts, choices)),
        blocks(choices / block_size + lesser(choice.experts, choices)) {}

  std::size_t bytes() const {
    return round_up(sizeof(token_block) * blocks + sizeof(int) * (2 * choices + rows + 1), 256);
  }

  expert_blocks place(byte* scratch, const expert_plan& plan) const {
    auto* const list = reinterpret_cast<token_block*>(scratch);
    auto* const count = reinterpret_cast<int*>(list + blocks);
    return {.count = count,
            .blocks = list,
            .owners = count + 1,
            .rows = count + 1 + rows,
            .places = count + 1 + rows + choices,
            .results_each = plan.rows,
            .panel_strides = {plan.panel_strides[0], plan.panel_strides[1]}};
  }
};

}  // namespace tgraph::gpu::detail
