#pragma once

#include <tgraph/cuda/sampling/sample_from_all.cuh>
#include <tgraph/cuda/sampling/sample_from_top.cuh>
#include <tgraph/cuda/sampling/sampling.cuh>

namespace tgraph::gpu::detail {

TGRAPH_COMPILED_ONCE void launch_samples(const sample_batch& batch, const launcher& launch) {
  bool has_bands = false;
  bool has_nucleus = false;
  for (const sample_job& job : std::span(batch.jobs).first(batch.count)) {
    has_bands = has_bands || job.rule.top_k == 0;
    has_nucleus = has_nucleus || (job.rule.top_k == 0 && job.rule.top_p < 1);
  }
  const launch_shape shape{dim3(sample_blocks, batch.count), sample_threads};
  launch(sample_from_top<>, shape, batch);
  if (has_bands) launch(weigh_bands<>, shape, batch);
  if (has_nucleus) launch(search_band<>, shape, batch, false);
  if (has_bands) launch(search_band<>, shape, batch, true);
}

}  // namespace tgraph::gpu::detail
