#pragma once

#include <tgraph/cuda/recurrent/delta_chunks.cuh>
#include <tgraph/cuda/recurrent/delta_rows.cuh>

namespace tgraph::gpu::detail {

/// A few tokens' operands on their way into shared memory, with a thread for each channel.
struct fetched_tokens {
  static constexpr int most = 8;

  float operands[most][4];
  float beta;

  TGRAPH_DEVICE void fetch(const delta_net_parameters& stage, int head, int first, int end) {
    const delta_core& core = stage.core;
    const int column = threadIdx.x;
    const int key = core.key_head_of(head) * core.size + column;
    const auto read = [&](int operand, const input_view& x, int index) {
      const float* start = x.at(first, index);
      TGRAPH_UNROLL
      for (int i = 0; i < most; ++i)
        operands[i][operand] = column < core.size && first + i < end ? start[i * x.token_stride] : 0;
    };
    read(delta_token::queries, stage.queries, key);
    read(delta_token::keys, stage.keys, key);
    read(delta_token::values, stage.values, head * core.size + column);
    read(delta_token::decays, core.gates, core.gate_of(head, column));
    beta = column < most && first + column < end ? *core.beta.at(first + column, head) : 0;
  }

  TGRAPH_DEVICE void share(delta_token (&tokens)[most]) const {
    TGRAPH_UNROLL
    for (int i = 0; i < 4 * most; ++i)
      tokens[i / 4].operands[i % 4][threadIdx.x] =
          i % 4 == delta_token::decays ? expf(operands[i / 4][i % 4]) : operands[i / 4][i % 4];
    if (threadIdx.x < most) tokens[threadIdx.x].beta = beta;
  }
};

inline constexpr int rows_a_stepping_block = largest_delta_head / 32 * delta_rows::count;

/// The delta rule token by token, for those that the chunks left. x counts the parts of a matrix, y the value heads,
/// and z the sequences.
template <int = 0>
__global__ void __launch_bounds__(largest_delta_head)
    step_through_tokens(const __grid_constant__ delta_net_parameters stage, const __grid_constant__ chunk_plan plan,
                        const __grid_constant__ step_view step) {
  __shared__ delta_token tokens[fetched_tokens::most];
  wait_for_previous_kernel();
  const delta_core& core = stage.core;
  const int head = blockIdx.y;
  const int lane = threadIdx.x % 32;
  const int first_row = blockIdx.x * rows_a_stepping_block + warp_index() * delta_rows::count;
  const delta_rows::corner corner(first_row, lane);
  const int start = step.segment_starts[blockIdx.z];
  const step_row first = step.rows[start];
  const int end = start + first.later + 1;
  const int resumed = start + plan.chunks(end - start) * chunk_tokens;
  const auto snapshot = [&](int token) {
    return core.snapshot(token, first.sequence, first.index + token - start, head);
  };
  if (resumed == end && core.stored.slots != 0) return;

  fetched_tokens next;
  next.fetch(stage, head, resumed, end);
  delta_rows rows(resumed > start ? snapshot(resumed - 1) : core.before(first.sequence, first.index, head), core.size,
                  corner);
  const float scale = 1 / sqrtf(static_cast<float>(core.size));
  TGRAPH_ROLLED
  for (int batch = resumed; batch < end; batch += fetched_tokens::most) {
    __syncthreads();
    next.share(tokens);
    __syncthreads();
    next.fetch(stage, head, batch + fetched_tokens::most, end);
    TGRAPH_ROLLED
    for (int token = batch; token < lesser(batch + fetched_tokens::most, end); ++token) {
      const float y = rows.update(tokens[token - batch], corner) * scale;
      if (lane % 4 == 0 && first_row < core.size) core.y.row(token)[head * core.size + first_row + lane / 4] = y;
      if (end - token <= core.snapshots) rows.store(snapshot(token), core.size, corner);
    }
  }

  if (core.stored.slots != 0) return;
  const delta_rows zeros(nullptr, core.size, corner);
  TGRAPH_ROLLED
  for (int token = start; token < end - core.snapshots; ++token) zeros.store(snapshot(token), core.size, corner);
}

}  // namespace tgraph::gpu::detail
