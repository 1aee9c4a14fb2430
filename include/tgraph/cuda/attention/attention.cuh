#pragma once

#include <tgraph/cuda/attention/decode.cuh>
#include <tgraph/cuda/attention/long_step.cuh>
#include <tgraph/cuda/attention/store.cuh>

namespace tgraph::gpu::detail {

template <class... Step>
__global__ void __launch_bounds__(32 * head_context::warps)
    prepare_queries(const __grid_constant__ head_source<Step...> queries, float scale, std::uint16_t* to,
                    const __grid_constant__ step_view step) {
  const head_context context(step);
  if (context.head < queries.shape.rows) prepare_query(queries, scale, to, context);
}

template <class... Step> struct body<ops::attention<Step...>> {
  static void launch(const record<ops::attention<Step...>>& stage, const launcher& launch) {
    launch(prepare_queries<Step...>, head_context::shape(launch.tokens, stage.queries.shape.rows), stage.queries,
           stage.core.scale, stage.prefill.queries, launch.step);
    launch_long_attention(stage, launch);
  }
};

}  // namespace tgraph::gpu::detail
