#pragma once

#include <tgraph/cuda/sampling/logit_changes.cuh>
#include <tgraph/cuda/sampling/logprobs.cuh>
#include <tgraph/cuda/sampling/sample_from_all.cuh>
#include <tgraph/cuda/sampling/sample_from_top.cuh>
#include <tgraph/cuda/sampling/sampling.cuh>

#include <algorithm>
#include <bit>

namespace tgraph::gpu::detail {

TGRAPH_COMPILED_ONCE void launch_samples(const sample_batch& batch, const extras_batch& extras,
                                         const launcher& launch) {
  const std::span jobs = std::span(batch.jobs).first(batch.count);
  const std::span more = std::span(extras.jobs).first(batch.count);
  const bool has_bands = std::ranges::any_of(jobs, [](const sample_job& job) { return job.rule.top_k == 0; });
  const bool has_nucleus =
      std::ranges::any_of(jobs, [](const sample_job& job) { return job.rule.top_k == 0 && job.rule.top_p < 1; });
  const word blocks = std::bit_floor<word>(greater(1, launch.gpu.multiprocessors / batch.count));
  const launch_shape shape{dim3(lesser<word>(blocks, sample_blocks), batch.count), sample_threads};

  if (std::ranges::any_of(more, [](const sample_extras& job) { return job.changed != nullptr; }))
    launch(change_logits<>, {dim3(changing_blocks, batch.count), sample_threads}, extras);
  launch(sample_from_top<>, shape, batch);
  if (has_bands) launch(weigh_bands<>, shape, batch);
  if (has_nucleus) launch(search_band<>, shape, batch, false);
  if (has_bands) launch(search_band<>, shape, batch, true);
  if (std::ranges::any_of(more, [](const sample_extras& job) { return job.top_logprobs >= 0; }))
    launch(score_logits<>, {dim3(batch.count), sample_threads}, extras, batch.ticket);
}

}  // namespace tgraph::gpu::detail
