#pragma once

#include <tgraph/cuda/sampling/ranking.cuh>

#include <cub/block/block_reduce.cuh>

// A sample from the whole vocabulary, once its highest logit is known.
namespace tgraph::gpu::detail {

TGRAPH_DEVICE void for_own_keys(const sample_job& job, std::invocable<rank_key> auto visit) {
  for_own_tokens(job, [&](dealt_tokens<> tokens) { tokens.for_each_key(visit); });
}

/// Adds up the mass in each band of distances, and the mass that `min_p` keeps.
template <int = 0>
__global__ void __launch_bounds__(sample_threads) weigh_bands(const __grid_constant__ sample_batch batch) {
  const sample_job& job = batch.jobs[blockIdx.y];
  sample_state& state = batch.states[blockIdx.y];
  wait_for_previous_kernel();
  if (state.is_done) return;

  const float highest = state.highest;
  mass kept = 0;
  for_own_keys(job, [&](rank_key key) {
    const word distance = job.rule.distance(highest, logit_of(key));
    const word band = distance / sample_state::band_width;
    const mass weight = token_weights::at(distance);
    if (weight != 0) atomicAdd(&state.bands[band / sample_state::bands_each][band % sample_state::bands_each], weight);
    kept += weight >= job.rule.least ? weight : 0;
  });
  using reduction = cub::BlockReduce<mass, sample_threads>;
  __shared__ reduction::TempStorage storage;
  kept = reduction(storage).Sum(kept);
  if (threadIdx.x == 0) atomicAdd(&state.kept, kept);
}

/// Finds the token at which the running mass reaches a goal, by ranking only its band: first where `top_p` cuts, and
/// then the pick. A band with more tokens than a list holds, as when most logits are equal, is left to the host.
template <int = 0>
__global__ void __launch_bounds__(sample_threads)
    search_band(const __grid_constant__ sample_batch batch, bool is_pick) {
  const sample_job& job = batch.jobs[blockIdx.y];
  const sample_rule& rule = job.rule;
  sample_state& state = batch.states[blockIdx.y];
  wait_for_previous_kernel();
  if (state.is_done || (!is_pick && rule.top_p == 1)) return;

  __shared__ ranked_list list;
  mass own_bands = 0;
  for (const mass each : state.bands[threadIdx.x]) own_bands += each;
  list.add_up(own_bands);
  const mass goal = is_pick ? rule.goal(state.kept) : rule.nucleus(list.through[sample_threads - 1]);
  const int group = list.reach(goal);
  mass before = group == 0 ? 0 : list.through[group - 1];
  word band = group * sample_state::bands_each;
  for (const mass* each = state.bands[group]; before + *each < goal; ++band) before += *each++;

  const float highest = state.highest;
  for_own_keys(job, [&](rank_key key) {
    if (rule.distance(highest, logit_of(key)) / sample_state::band_width != band) return;
    if (const int place = atomicAdd(&state.key_count, 1); place < sample_threads) state.keys[place] = key;
  });
  if (!is_last_block(state)) return;

  const int count = __ldcg(&state.key_count);
  if (count > sample_threads) return publish(batch, -1);
  if (threadIdx.x == 0) list.count = count;
  list.keys[threadIdx.x] = threadIdx.x < count ? __ldcg(&state.keys[threadIdx.x]) : 0;
  list.sort();
  list.add_up(weight_of(rule, highest, list.keys[threadIdx.x]));
  const int rank = list.reach(goal - before);
  if (is_pick) return publish(batch, id_of(list.keys[rank]));
  if (threadIdx.x != 0) return;
  state.kept = lesser(state.kept, before + list.through[rank]);
  state.key_count = 0;
}

}  // namespace tgraph::gpu::detail
