#pragma once

#include <tgraph/cuda/sampling/ranking.cuh>

#include <cub/block/block_reduce.cuh>

namespace tgraph::gpu::detail {

/// The log-probabilities of a sample's token and of the likeliest, with a block for each sample. A thread minds its own
/// best token, and looks through its tokens again only when that has been listed.
template <int = 0>
__global__ void __launch_bounds__(sample_threads)
    score_logits(const __grid_constant__ extras_batch batch, word ticket) {
  using key_reduction = cub::BlockReduce<rank_key, sample_threads>;
  using sum_reduction = cub::BlockReduce<float, sample_threads>;
  __shared__ key_reduction::TempStorage key_storage;
  __shared__ sum_reduction::TempStorage sum_storage;
  __shared__ rank_key best;
  const sample_extras& job = batch.jobs[blockIdx.x];
  wait_for_previous_kernel();
  if (job.top_logprobs < 0) return;

  const auto for_own_logits = [&](std::invocable<float, token> auto visit) {
#pragma unroll 8
    for (token id = threadIdx.x; id < job.vocabulary; id += sample_threads) visit(__ldcg(job.logits + id), id);
  };
  rank_key own = 0;
  const auto next_best = [&](rank_key last) {
    if (own == last || last == ~rank_key{0}) {
      own = 0;
      for_own_logits(
          [&](float logit, token id) { own = greater(own, key_of(logit, id) < last ? key_of(logit, id) : 0); });
    }
    __syncthreads();
    const rank_key found = key_reduction(key_storage).Reduce(own, [](rank_key a, rank_key b) { return greater(a, b); });
    if (threadIdx.x == 0) best = found;
    __syncthreads();
    return best;
  };

  rank_key key = next_best(~rank_key{0});
  const float highest = logit_of(key);
  float total = 0;
  for_own_logits([&](float logit, token /*id*/) { total += expf(logit - highest); });
  const float shift = highest + logf(sum_reduction(sum_storage).Sum(total));  // Only thread 0 has it.

  int count = 1;
  for (; count <= job.top_logprobs && key != 0; ++count) {
    if (threadIdx.x == 0) job.result->shortlist[count] = {id_of(key), logit_of(key) - shift};
    if (count < job.top_logprobs) key = next_best(key);
  }
  if (threadIdx.x != 0) return;
  const token id = job.scored != no_token ? job.scored : __ldcg(job.picked);
  job.result->shortlist[0] = {id, __ldcg(job.logits + id) - shift};
  __threadfence_system();
  *static_cast<volatile std::uint64_t*>(&job.result->ticket_and_scores) =
      std::uint64_t{ticket} << 32 | static_cast<word>(isfinite(shift) ? count : -1);
}

}  // namespace tgraph::gpu::detail
