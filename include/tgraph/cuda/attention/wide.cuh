#pragma once

#include <tgraph/cuda/attention/prefill.cuh>
#include <tgraph/cuda/attention/wide_tiles.cuh>

// Attention with wide heads or latent rows in a long step, once the cache has the step's own. x counts the cached
// heads.
namespace tgraph::gpu::detail {

/// A block's `tile` counts the queries of one sequence that share a cached head, token after token.
template <class Layout, cell_type Type>
TGRAPH_DEVICE void attend_wide(const attention_core& core, const std::uint16_t* queries, const step_view& step,
                               const query_tile& tile) {
  const auto token_of = [&](int row) { return (tile.first + lesser(row, tile.count - 1)) / core.group; };
  const auto head_of = [&](int row) -> int { return blockIdx.x * core.group + (tile.first + row) % core.group; };
  const step_row& start = step.rows[tile.first_token];
  const auto seen_by = [&, index = start.index](int row) {
    return position_range{core.first_visible(index + token_of(row)),
                          index + (core.sees_ahead ? tile.tokens - 1 : token_of(row))};
  };
  const int lane = threadIdx.x % 32;
  const int warp = warp_index();

  wait_for_previous_kernel();
  TGRAPH_ROLLED
  for (int row = warp; row < tile.count; row += block_warps) {
    const std::size_t token = tile.first_token + token_of(row);
    const auto* from = reinterpret_cast<const float4*>(queries + (token * gridDim.x * core.group + head_of(row)) *
                                                                     core.keys.head_size);
    for (int eighth = lane; 8 * eighth < core.keys.head_size; eighth += 32)
      at<float4>(shared_memory(), Layout(core).query(row) + 16 * eighth) = __ldcg(from + eighth);
  }
  __syncthreads();

  wide_attention<Layout, Type> state(core, shared_memory(), warp, lane);
  state.attend(step.pages_of(start), blockIdx.x, {seen_by(0).first, seen_by(tile.count - 1).last}, seen_by);
  state.finish([&](int row) { return *core.sinks.at(0, head_of(row)) * log2_of_e; },
               [&](const wide_result& own) {
                 float* to =
                     core.y.row(tile.first_token + token_of(own.row)) + head_of(own.row) * core.value_size + own.column;
                 store_if(own.row < tile.count, to, own.low);
                 store_if(own.row < tile.count, to + 4, own.high);
               });
}

/// y counts the tiles of the prompts. The table is several kernels old, so it may read that before it waits.
template <cell_type Type>
__global__ void __launch_bounds__(block_threads, 1)
    wide_prefill_attention(const __grid_constant__ attention_core core, const std::uint16_t* queries,
                           const __grid_constant__ step_view step, const int* prompt_starts, int prompts) {
  const query_tile tile(step, prompt_starts, prompts, core.group, wide_prefill_layout::rows);
  if (tile.count > 0) attend_wide<wide_prefill_layout, Type>(core, queries, step, tile);
}

/// For sequences with one token: y counts the tasks, and z a cached head's queries by eights. Each is one split.
template <cell_type Type>
__global__ void __launch_bounds__(block_threads, 1)
    wide_batch_attention(const __grid_constant__ attention_core core, const std::uint16_t* queries,
                         const __grid_constant__ step_view step, const decode_task* tasks) {
  const decode_task task = tasks[blockIdx.y];
  if (task.splits == 0 || task.split > 0) return;
  const int first = blockIdx.z * wide_batch_layout::rows;
  attend_wide<wide_batch_layout, Type>(core, queries, step,
                                       {task.token, first, lesser(wide_batch_layout::rows, core.group - first)});
}

/// A template, so that only files that call it compile its kernels.
template <int = 0>
void launch_wide_attention(const attention_core& core, const prefill_plan& plan, const launcher& launch) {
  const std::uint16_t* queries = plan.queries;
  const auto with_type = [&]<cell_type Type> {
    const step_signature& step = launch.signature;
    const dim3 singles(core.keys.heads, step.decode_tasks, divide_up(core.group, wide_batch_layout::rows));
    if (step.decode_tasks > 0)
      launch(wide_batch_attention<Type>, {singles, block_threads, wide_batch_layout(core).bytes()}, core, queries,
             launch.step, launch.table.decode_tasks(step));
    const dim3 tiles(core.keys.heads,
                     divide_up(step.prompt_tokens() * core.group, wide_prefill_layout::rows) + step.prompts - 1);
    static_assert(prefill_rows(widest_head) == wide_prefill_layout::rows);
    if (step.prompts > 0 && plan.buffers > 0) {
      launch(prefill_attention<widest_head, cell_type::halves>,
             {tiles, 32 * prefill_warps(widest_head), plan.shared_bytes}, core, plan, launch.step,
             launch.table.prompt_starts(step), step.prompts, 1);
    } else if (step.prompts > 0) {
      launch(wide_prefill_attention<Type>, {tiles, block_threads, wide_prefill_layout(core).bytes()}, core, queries,
             launch.step, launch.table.prompt_starts(step), step.prompts);
    }
  };
  core.keys.type == cache_type::f16 ? with_type.template operator()<cell_type::halves>()
                                    : with_type.template operator()<cell_type::codes>();
}

#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_wide_attention<>(const attention_core&, const prefill_plan&, const launcher&);
#endif

}  // namespace tgraph::gpu::detail
