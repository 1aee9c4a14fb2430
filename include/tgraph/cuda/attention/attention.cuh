#pragma once

#include <tgraph/cuda/attention/decode.cuh>
#include <tgraph/cuda/attention/prefill.cuh>
#include <tgraph/cuda/attention/store.cuh>

namespace tgraph::gpu::detail {

/// Writes the queries as `prefill_attention` reads them.
template <class... Step>
__global__ void __launch_bounds__(32 * head_context::warps)
    prepare_queries(const __grid_constant__ head_source<Step...> queries, float scale, __half* to,
                    const __grid_constant__ step_view step) {
  const head_context context(step);
  const auto [size, heads] = queries.shape;
  if (context.head >= heads) return;
  to += (static_cast<std::size_t>(context.token) * heads + context.head) * round_up(size, 16);
  with_head_width(size, [&]<int Width> { read_head<Width>(queries, context.head, context, to, scale * log2_of_e); });
}

template <class... Step> struct body<ops::attention<Step...>> {
  static void launch(const record<ops::attention<Step...>>& stage, const launcher& launch) {
    launch(prepare_queries<Step...>, head_context::shape(launch.tokens, stage.queries.shape.rows), stage.queries,
           stage.core.scale, reinterpret_cast<__half*>(stage.prefill.queries), launch.step);
    launch_prefill_attention(stage.core, stage.prefill, launch);
  }
};

}  // namespace tgraph::gpu::detail
