#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cuda/collectives/exchange.cuh>
#include <tgraph/cuda/executor/launcher.cuh>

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
  static constexpr bool gathers = std::same_as<Op, ops::all_gather>;

  using same_code_as = ops::all_reduce;

  static TGRAPH_DEVICE void run(const record<Op>& stage, consumer& context) { rank_exchange(stage, context).run(); }

  static void launch(const record<Op>& stage, const launcher& launch) {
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
