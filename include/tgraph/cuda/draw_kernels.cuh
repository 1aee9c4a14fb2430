#pragma once

#include <tgraph/cuda/draw_from_all.cuh>
#include <tgraph/cuda/draw_from_top.cuh>

namespace tgraph::gpu::detail {

template <int Unused> void launch_draws(const draw_batch& batch, const launcher& launch) {
  bool has_bands = false;
  bool has_nucleus = false;
  for (const draw_job& job : std::span(batch.jobs).first(batch.count)) {
    has_bands = has_bands || job.rule.top_k == 0;
    has_nucleus = has_nucleus || (job.rule.top_k == 0 && job.rule.top_p < 1);
  }
  const launch_shape shape{dim3(draw_blocks, batch.count), draw_threads};
  launch(draw_from_top<Unused>, shape, batch);
  if (has_bands) launch(weigh_bands<Unused>, shape, batch);
  if (has_nucleus) launch(search_band<Unused>, shape, batch, false);
  if (has_bands) launch(search_band<Unused>, shape, batch, true);
}

}  // namespace tgraph::gpu::detail
