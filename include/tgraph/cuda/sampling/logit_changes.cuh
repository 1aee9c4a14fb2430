#pragma once

#include <tgraph/cuda/executor/device_sampler.cuh>

namespace tgraph::gpu::detail {

inline constexpr int changing_blocks = 4;

/// Copies logits with their penalties, biases and mask, which are in host memory. x counts runs of the vocabulary, and
/// y the samples.
template <int = 0>
__global__ void __launch_bounds__(sample_threads) change_logits(const __grid_constant__ extras_batch batch) {
  __shared__ word allowed[sample_threads];
  const sample_extras& job = batch.jobs[blockIdx.y];
  wait_for_previous_kernel();
  if (job.changed == nullptr) return;

  constexpr int run = 32 * sample_threads;
  for (int first = blockIdx.x * run; first < job.vocabulary; first += gridDim.x * run) {
    const int count = lesser(run, job.vocabulary - first);
    __syncthreads();
    allowed[threadIdx.x] =
        job.mask != nullptr && 32 * threadIdx.x < count ? __ldcv(job.mask + first / 32 + threadIdx.x) : ~0U;
    __syncthreads();
    const auto masked = [&](int index, float logit) {  // A NaN stays, to be reported.
      return (allowed[index / 32] >> index % 32 & 1) != 0 || isnan(logit) ? logit : -INFINITY;
    };
#pragma unroll 8
    for (int index = threadIdx.x; index < count; index += sample_threads)
      job.changed[first + index] = masked(index, __ldcg(job.logits + first + index));
    __syncthreads();
    for (int i = threadIdx.x; i < job.edit_count; i += sample_threads) {
      const logit_edit& from = job.edits[i];
      const logit_edit edit{__ldcv(&from.id), __ldcv(&from.repetition_penalty), __ldcv(&from.added)};
      if (edit.id >= first && edit.id - first < count)
        job.changed[edit.id] = masked(edit.id - first, edit(__ldcg(job.logits + edit.id)));
    }
  }
}

}  // namespace tgraph::gpu::detail
