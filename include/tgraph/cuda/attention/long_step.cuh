#pragma once

#include <tgraph/cuda/attention/batch.cuh>
#include <tgraph/cuda/attention/prefill.cuh>
#include <tgraph/cuda/attention/wide.cuh>

namespace tgraph::gpu::detail {

/// Undoes the rotation of a quantised cache's values. x counts the tokens, and a thread takes four results.
template <int = 0> __global__ void rotate_results(output_view y, int columns, int rotation) {
  wait_for_previous_kernel();
  const int first = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
  float4& own = *reinterpret_cast<float4*>(y.row(blockIdx.x) + first);
  const float4 plain = rotated(first < columns ? own : float4{}, rotation, threadIdx.x % 32);
  if (first < columns) own = plain;
}

/// Attention of a step whose queries are prepared, and whose keys and values are in the cache.
template <forms::cache_form Form> void launch_long_attention(const auto& stage, const launcher& launch) {
  const attention_core& core = stage.core;
  if (!core.is_wide) {
    if (launch.signature.decode_tasks > 0) launch_batch_attention(core, stage.batch, launch);
    if (launch.signature.prompts > 0) launch_prefill_attention(core, stage.prefill, launch);
  } else if constexpr (Form::most_size > largest_head) {
    launch_wide_attention(core, stage.prefill, launch);
  }
  if (const int columns = core.keys.heads * core.group * core.value_size; core.values.rotation > 1)
    launch(rotate_results<>, {dim3(launch.tokens, divide_up(columns, 1024)), 256}, core.y, columns,
           core.values.rotation);
}

}  // namespace tgraph::gpu::detail
