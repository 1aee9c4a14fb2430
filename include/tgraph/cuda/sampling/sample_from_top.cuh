#pragma once

#include <tgraph/cuda/sampling/ranking.cuh>

#include <cub/warp/warp_scan.cuh>

// A sample from the k likeliest tokens, in one kernel. A queued step waits for it, so each microsecond counts.
namespace tgraph::gpu::detail {

/// A logit that at least k of the threads' reach, and not many more: the kth highest of some groups' highest.
TGRAPH_DEVICE float bar_for(int k, float own) {
  __shared__ alignas(16) float of_groups[2 * most_listed];
  __shared__ word bar;
  const int groups = greater(32, 2 << (32 - __clz(k - 1)));
  const int sharers = sample_threads >> (__ffs(groups) - 1);
  const int place = threadIdx.x & (sharers - 1);
  TGRAPH_ROLLED
  for (int bit = 1; bit < sharers; bit *= 2) own = fmaxf(own, exchange(own, bit));
  if (place == 0) of_groups[threadIdx.x * groups / sample_threads] = own;
  if (threadIdx.x == 0) bar = key_of(-FLT_MAX, 0) >> 32;
  __syncthreads();

  int rank = 0;
#pragma unroll 4
  for (int i = place; i < groups / 4; i += sharers) {
    const float4 others = reinterpret_cast<const float4*>(of_groups)[i];
    rank += int{others.x >= own} + int{others.y >= own} + int{others.z >= own} + int{others.w >= own};
  }
  TGRAPH_ROLLED
  for (int bit = 1; bit < sharers; bit *= 2) rank += exchange(rank, bit);
  const word highest = __reduce_max_sync(all_lanes, rank >= k ? static_cast<word>(key_of(own, 0) >> 32) : 0);
  if (threadIdx.x % 32 == 0) atomicMax(&bar, highest);
  __syncthreads();
  return logit_of(rank_key{bar} << 32);
}

/// Puts at least the top k into the list, ranked. They are all with the warps whose highest logits are the top k of
/// those.
TGRAPH_DEVICE void gather_top(const sample_job& job, int k, float warp_highest, ranked_list& list) {
  __shared__ short warps[sample_threads];
  __shared__ int warp_count;
  if (threadIdx.x == 0) warp_count = list.count = 0;
  const float least = bar_for(k, warp_highest);
  if (warp_highest >= least) warps[atomicAdd(&warp_count, 1)] = static_cast<short>(threadIdx.x);
  TGRAPH_ROLLED
  for (rank_key bar = 0;;) {
    __syncthreads();
    const auto add = [&](rank_key key) {
      if (key < bar) return;
      if (const int place = atomicAdd(&list.count, 1); place < sample_threads) list.keys[place] = key;
    };
    TGRAPH_ROLLED
    for (int i = threadIdx.x / 16; i < warp_count; i += sample_threads / 16)
      dealt_tokens<16>{job, warps[i]}.for_each_key(add, least);
    list.sort();
    if (list.count <= sample_threads) return;
    bar = list.keys[k - 1];  // The next round is without all that this one ranked lower.
    __syncthreads();
    if (threadIdx.x == 0) list.count = 0;
  }
}

/// One warp picks among the first `count` of the list, sooner than a block would.
TGRAPH_DEVICE token pick_from_top(const sample_rule& rule, int count, ranked_list& list) {
  using scan = cub::WarpScan<mass>;
  __shared__ scan::TempStorage storage;
  const int lane = threadIdx.x;
  const float highest = logit_of(list.keys[0]);
  mass total = 0;
  int above_min_p = 0;
  TGRAPH_ROLLED
  for (int first = 0; first < count; first += 32) {
    const mass weight = weight_of(rule, highest, first + lane < count ? list.keys[first + lane] : 0);
    mass through = 0;
    mass sum = 0;
    scan(storage).InclusiveSum(weight, through, sum);
    list.through[first + lane] = total + through;
    total += sum;
    above_min_p += __popc(__ballot_sync(all_lanes, weight >= rule.least));
  }
  __syncwarp();
  const auto reach = [&](mass goal) {
    int rank = 0;
    TGRAPH_ROLLED
    for (int first = 0; first < count; first += 32)
      rank += __popc(__ballot_sync(all_lanes, list.through[first + lane] < goal));
    return rank;
  };
  const int last_kept = lesser(above_min_p - 1, reach(rule.nucleus(total)));
  return id_of(list.keys[reach(rule.goal(list.through[last_kept]))]);
}

/// The whole of a sample from the top k. Of one from all tokens, it finds the highest logit.
template <int = 0>
__global__ void __launch_bounds__(sample_threads, 1) sample_from_top(const __grid_constant__ sample_batch batch) {
  const sample_job& job = batch.jobs[blockIdx.y];
  const sample_rule& rule = job.rule;
  sample_state& state = batch.states[blockIdx.y];
  if (warp_index() == 0 && blockIdx.y == 0) prefetch_share(batch.next_reads);
  __shared__ ranked_list list;
  // This only fetches the tables from memory meanwhile.
  if (threadIdx.x < 256) list.through[threadIdx.x] = token_weights::at(threadIdx.x * 257);
  wait_for_previous_kernel();

  for_own_tokens(job, [&](dealt_tokens<> tokens) {
    const float own_highest = warp_max_or_nan(tokens.highest());
    if (threadIdx.x % 32 == 0) state.highest_of_warps[tokens.warp] = own_highest;
  });
  if (!is_last_block(state)) return;

  const float warp_highest = __ldcg(&state.highest_of_warps[threadIdx.x]);
  if (__syncthreads_or(isnan(warp_highest)) != 0) return publish(batch, -1);  // The host reports it.
  gather_top(job, greater(rule.top_k, 1), warp_highest, list);
  if (list.count == 0) return publish(batch, -1);
  const int count = lesser(list.count, rule.top_k);
  const rank_key own = threadIdx.x < count ? list.keys[threadIdx.x] : 0;
  if (rule.lists) {
    if (own != 0) job.result->shortlist[threadIdx.x] = {id_of(own), logit_of(own)};
    __syncthreads();
    return publish(batch, count);
  }
  const float highest = logit_of(list.keys[0]);
  if (count == 1 || highest == INFINITY) return publish(batch, id_of(list.keys[0]));
  if (rule.top_k == 0) {
    for (mass& band : state.bands[threadIdx.x]) band = 0;
    if (threadIdx.x != 0) return;
    state.highest = highest;
    state.kept = state.key_count = 0;
    state.is_done = false;
    return;
  }

  __shared__ token chosen;
  if (threadIdx.x < 32) {
    const token id = pick_from_top(rule, count, list);
    if (threadIdx.x == 0) chosen = id;
  }
  if (threadIdx.x == 32) __threadfence_system();  // It takes as long as the pick.
  __syncthreads();
  if (threadIdx.x == 32) announce(batch, chosen);
}

}  // namespace tgraph::gpu::detail
