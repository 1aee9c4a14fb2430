#pragma once

#include <tgraph/cuda/attention/batch.cuh>
#include <tgraph/cuda/attention/prefill.cuh>
#include <tgraph/cuda/attention/wide.cuh>

namespace tgraph::gpu::detail {

/// Attention of a step whose queries are prepared, and whose keys and values are in the cache.
template <forms::cache_form Form> void launch_long_attention(const auto& stage, const launcher& launch) {
  if constexpr (Form::most_size > largest_head) {
    if (stage.core.is_wide) return launch_wide_attention(stage.core, stage.prefill, launch);
  }
  if (launch.signature.decode_tasks > 0) launch_batch_attention(stage.core, stage.batch, launch);
  if (launch.signature.prompts > 0) launch_prefill_attention(stage.core, stage.prefill, launch);
}

}  // namespace tgraph::gpu::detail
