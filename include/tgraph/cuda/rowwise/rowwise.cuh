#pragma once

#include <tgraph/cuda/elementwise/held_row.cuh>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>

namespace tgraph::gpu::detail {

/// The first `Warps` warps of a block. CUB's reductions would wait for the step kernel's producer too.
template <int Warps, int Batch = 4> struct block_team {
  using total = float;
  static constexpr int batch = Batch;
  static constexpr int size = 32 * Warps;

  float* shared;  ///< One for each warp.
  int index = threadIdx.x;

  TGRAPH_DEVICE float sum(float value) const { return warp_sum<1, Warps / 2>(share(warp_sum(value))); }
  TGRAPH_DEVICE float max(float value) const { return warp_max<1, Warps / 2>(share(warp_max(value))); }

 private:
  TGRAPH_DEVICE float share(float value) const {
    if (index % 32 == 0) shared[index / 32] = value;
    sync_at_barrier(1, size);
    value = shared[index % Warps];
    sync_at_barrier(1, size);
    return value;
  }
};

template <int Batch> struct warp_team {
  using total = float;
  static constexpr int batch = Batch;
  static constexpr int size = 32;

  int index = threadIdx.x % 32;

  static TGRAPH_DEVICE float sum(float value) { return warp_sum(value); }
  static TGRAPH_DEVICE float max(float value) { return warp_max(value); }
};

inline constexpr int short_row_warps = 8;

/// A warp for each row of each token.
template <std::derived_from<makes_rows> Op>
__global__ void __launch_bounds__(32 * short_row_warps)
    make_short_rows(const __grid_constant__ parameters<Op> stage, int tokens) {
  wait_for_previous_kernel();
  const unsigned task = blockIdx.x * short_row_warps + warp_index();
  const int token = task / stage.result.rows;
  if (token >= tokens) return;
  float* y = stage.y.row(token);
  // The inputs are complete, so a second pass may find them in L1.
  stage.compute(
      warp_team<4>{}, token, task % stage.result.rows,
      [](const input_view& /*view*/, const float* from) { return *from; },
      [y](int index, float value) { y[index] = value; });
}

/// A block of just enough warps for each token. If `next` has columns, it also prepares that projection's input, from a
/// copy of the row in shared memory.
template <std::derived_from<normalises> Op>
__global__ void __launch_bounds__(block_threads)
    normalise_tokens(const __grid_constant__ record<Op> stage, const __grid_constant__ step_view step,
                     projection_input next, matmul_input to) {
  constexpr int runs = record<Op>::held_runs;
  wait_for_previous_kernel();
  const kernel_context context{{step}};
  held_values<runs> y = normalise_held<runs>(stage, context, &at<float>(context.shared, 0));
  if (next.columns == 0) return;
  float* row = &at<float>(context.shared, block_sum_bytes);
  TGRAPH_UNROLL
  for (int run = 0; run < runs; ++run) *reinterpret_cast<float4*>(row + held_column<runs>(context, run)) = y[run];
  __syncthreads();
  next.x = {row, 0, {}};
  prepare_row<element_type::halves>(next, input_form::floats, to);
}

template <std::derived_from<normalises> Op> void launch_held(const record<Op>& stage, const launcher& launch) {
  const int warps = divide_up(stage.result.columns, 128 * record<Op>::held_runs);
  const auto* next = static_cast<const projection_core*>(launch.next_projection);
  const bool hands_over = next != nullptr && launch.handover != nullptr && launch.tokens > stream_k_plan::most_tokens &&
                          next->input_elements(launch.tokens) == element_type::halves &&
                          next->reads_plainly(stage.y, stage.result.columns);
  if (hands_over) *launch.handover = {next, launch.tokens};
  launch(normalise_tokens<Op>, {dim3(launch.tokens), 32 * warps, block_sum_bytes + 512 * record<Op>::held_runs * warps},
         stage, launch.step, hands_over ? next->input : projection_input{},
         hands_over ? long_input_of(*next, launch) : matmul_input());
}

/// A block for each row, or in a kernel of its own a warp for each short one.
template <operation Op>
  requires std::derived_from<Op, makes_rows>
struct body<Op> {
  using record = detail::record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return stage.result.rows; }

  static void launch(const record& stage, const launcher& launch) {
    if constexpr (std::derived_from<Op, normalises>) {
      if (stage.is_held) return launch_held(stage, launch);
    }
    constexpr int longest_short_row = 512;
    const std::int64_t tasks = std::int64_t{launch.tokens} * stage.result.rows;
    int longest = stage.result.columns;
    for (const shape each : stage.shapes) longest = greater(longest, each.columns);
    if (longest > longest_short_row || tasks > 1 << 30) return launch_alone<Op>(stage, launch);
    launch(make_short_rows<Op>, {dim3(divide_up(tasks, short_row_warps)), 32 * short_row_warps}, stage, launch.tokens);
  }

  /// The gains would otherwise come from memory while the row waits.
  static TGRAPH_DEVICE void stream(const record& stage, producer& producer)
    requires std::derived_from<Op, normalises>
  {
    if (const int i = producer.block; i < record::arity && stage.inputs[i].token_stride == 0 && stage.is_held)
      prefetch_to_l2(stage.inputs[i].data, round_up(4 * stage.shapes[i].columns, 16));
  }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    // A narrow matmul before it leaves the last blocks free.
    if constexpr (!std::derived_from<Op, normalises>) context.block = context.blocks - 1 - context.block;
    if (context.block >= stage.result.rows) return;
    if constexpr (std::derived_from<Op, normalises> && std::same_as<decltype(context), consumer&>) {
      if (stage.is_prologue && context.tokens() == 1) return;
      if (stage.is_held) {
        context.forget();
        normalise_held<record::held_runs>(stage, context, &at<float>(context.shared, 0));
        return context.sync();
      }
    }
    const int thread = opaque(threadIdx.x);
    if (context.is_persistent()) await_inputs(stage, context, thread);
    constexpr int batch = std::derived_from<Op, normalises> && record::arity > 4 ? 1 : 4;  // Or it would spill.
    const word kept_bits = context.is_persistent() ? ~tag_mask : ~0U;
    const auto load = [kept_bits](const input_view& view, const float* from) {
      return __uint_as_float(__float_as_uint(load_from_l2(from)) & (view.token_stride == 0 ? ~0U : kept_bits));
    };
    TGRAPH_ROLLED
    for (int row = context.block; row < stage.result.rows; row += context.blocks)
      stage.compute(block_team<block_warps, batch>{&at<float>(context.shared, 0), thread}, context.token, row, load,
                    [&](int index, float value) { context.write(stage.y, index, value); });
  }

 private:
  /// The op may read any of them, in any order, unless it keeps to its own rows.
  static TGRAPH_DEVICE void await_inputs(const record& stage, block_context auto& context, int thread) {
    TGRAPH_ROLLED
    for (int operand = 0; operand < record::arity; ++operand) {
      const auto [columns, rows] = stage.shapes[operand];
      const bool needs_one =
          std::derived_from<Op, reads_own_rows> && rows == stage.result.rows && rows <= context.blocks;
      const int start = needs_one ? context.block * columns : 0;
      const int size = stage.inputs[operand].token_stride == 0 ? 0 : start + (needs_one ? 1 : rows) * columns;
      TGRAPH_ROLLED
      for (int first = start; first < size; first += 4 * block_threads) {
        const auto index = [&](int i) { return first + i * block_threads + thread; };
        read<float, 4>(
            context, [&](int i) { return source_in(stage.inputs[operand], context.token, index(i), index(i) < size); });
      }
    }
    context.sync();
  }
};

}  // namespace tgraph::gpu::detail
