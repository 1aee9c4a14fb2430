#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/plan/stages/collectives.hpp>

namespace tgraph::gpu::detail {

/// x counts the columns, and y the tokens.
template <std::same_as<ops::all_gather> Op>
__global__ void spread_terms(const __grid_constant__ parameters<Op> stage, float* terms) {
  wait_for_previous_kernel();
  if (const int column = blockIdx.x * blockDim.x + threadIdx.x; column < stage.own.whole)
    terms[std::size_t{blockIdx.y} * stage.y.token_stride + column] = stage.term(blockIdx.y, column);
}

template <operation Op>
  requires std::derived_from<Op, joins_ranks>
struct body<Op> {
  static constexpr bool needs_kernel_boundary = true;
  static constexpr bool gathers = std::same_as<Op, ops::all_gather>;

  /// A result may be in host memory, so it is summed in the scratch.
  struct record : parameters<Op> {
    float* sums;

    record(operand_cursor& operands, stage_needs& needs)
        : parameters<Op>(operands), sums(this->y.is_final ? pointer_to<float>(needs.scratch_address) : this->y.data) {
      require(!gathers || needs.most_tokens < 65536, "a gather takes steps of at most 65,535 tokens");
      if (this->y.is_final) needs.scratch_bytes = sizeof(float) * needs.most_tokens * this->y.token_stride;
    }
  };

  static void launch(const record& stage, const launcher& launch) {
    const std::size_t count = static_cast<std::size_t>(launch.tokens) * stage.y.token_stride;
    if constexpr (gathers)
      launch(spread_terms<Op>, {dim3(divide_up(stage.own.whole, 256), launch.tokens), 256}, stage, stage.sums);
    stage.peers->all_reduce(gathers ? stage.sums : stage.x.data, stage.sums, count, launch.stream);
    if (stage.y.is_final)
      check(cudaMemcpyAsync(stage.y.data, stage.sums, sizeof(float) * count, cudaMemcpyDefault, launch.stream),
            "copying a result");
  }
};

}  // namespace tgraph::gpu::detail
