#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/stage_kernel.cuh>

namespace tgraph::gpu::detail {

inline constexpr int update_tokens = 16;
inline constexpr int update_columns = 256;

/// x counts runs of tokens, which share their reads of `b`, and y runs of columns. Ranks that no token wants are
/// skipped.
template <int = 0>
__global__ void __launch_bounds__(update_columns)
    update_by_low_rank(const __grid_constant__ parameters<ops::low_rank_update> stage, int tokens,
                       const __grid_constant__ step_view step) {
  constexpr int at_once = update_columns / update_tokens;
  __shared__ alignas(16) float weights[at_once][update_tokens];
  wait_for_previous_kernel();
  const int first_token = blockIdx.x * update_tokens;
  const int column = blockIdx.y * update_columns + threadIdx.x;
  const int own_token = lesser<int>(first_token + threadIdx.x / at_once, tokens - 1);
  const int* pages = step.pages_of(step.rows[own_token]);
  float totals[update_tokens] = {};
  TGRAPH_ROLLED
  for (int first = 0; first < stage.ranks; first += at_once) {
    const int rank = first + threadIdx.x % at_once;
    const float scale = rank < stage.ranks ? stage.scale_of(pages, rank) : 0;
    __syncthreads();
    weights[rank - first][threadIdx.x / at_once] = scale != 0 ? scale * stage.x.row(own_token)[rank] : 0;
    if (__syncthreads_or(scale != 0) == 0) continue;
    TGRAPH_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const float b = __ldg(stage.row(lesser(first + i, stage.ranks - 1)) + lesser(column, stage.columns - 1));
      TGRAPH_UNROLL
      for (int token = 0; token < update_tokens; ++token) totals[token] = fmaf(weights[i][token], b, totals[token]);
    }
  }
  TGRAPH_UNROLL
  for (int token = 0; token < update_tokens; ++token)
    if (column < stage.columns && first_token + token < tokens)
      stage.y.row(first_token + token)[column] = totals[token];
}

template <operation Op>
  requires std::same_as<Op, ops::low_rank_update>
struct body<Op> {
  using record = detail::record<Op>;

  static void launch(const record& stage, const launcher& launch) {
    const dim3 blocks(divide_up(launch.tokens, update_tokens), divide_up(stage.columns, update_columns));
    launch(update_by_low_rank<>, {blocks, update_columns}, stage, launch.tokens, launch.step);
  }

  /// A block brings a rank's row to L2.
  static TGRAPH_DEVICE void stream(const record& stage, producer& producer) {
    if (producer.block < stage.ranks && stage.columns % 4 == 0)
      prefetch_to_l2(stage.row(producer.block), 4 * stage.columns);
  }

  /// A lane for each column. In each round, sixteen lanes work out the weight of a rank each.
  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    constexpr int at_once = 16;
    for_each_element(context, stage.columns, [&](int column) {
      float total = 0;
      TGRAPH_ROLLED
      for (int first = 0; first < stage.ranks; first += at_once) {
        const int rank = first + context.lane % at_once;
        const float scale = rank < stage.ranks ? stage.scale_of(context.pages(), rank) : 0;
        if (!__any_sync(all_lanes, scale != 0)) continue;
        float b[at_once];
        TGRAPH_UNROLL
        for (int i = 0; i < at_once; ++i)
          b[i] = __ldg(stage.row(lesser(first + i, stage.ranks - 1)) + lesser(column, stage.columns - 1));
        const float weight = scale * read<float, 1>(context, [&](int /*only*/) {
                               return load_source{stage.x.row(context.token) + rank, scale != 0, false};
                             })[0];
        TGRAPH_UNROLL
        for (int i = 0; i < at_once; ++i) total = fmaf(__shfl_sync(all_lanes, weight, i), b[i], total);
      }
      if (column < stage.columns) context.write(stage.y, column, total);
    });
  }
};

}  // namespace tgraph::gpu::detail
