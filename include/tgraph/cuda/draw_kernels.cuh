#pragma once

#include <tgraph/cuda/sampling.cuh>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

// No kernel sorts a vocabulary. Its blocks narrow it down to a list, and the last of them to finish ranks that.
// y counts the draws.
namespace tgraph::gpu::detail {

TGRAPH_DEVICE rank_key key_of(float logit, token id) {
  const word bits = __float_as_uint(logit + 0.0F);  // -0 ranks as 0.
  const word ordered = bits ^ (static_cast<word>(static_cast<int>(bits) >> 31) | 0x80000000U);
  return logit > -INFINITY ? rank_key{ordered} << 32 | ~static_cast<word>(id) : 0;
}
TGRAPH_DEVICE token id_of(rank_key key) { return static_cast<token>(~key); }
TGRAPH_DEVICE float logit_of(rank_key key) {
  const word ordered = key >> 32;
  return __uint_as_float(ordered >> 31 != 0 ? ordered ^ 0x80000000U : ~ordered);
}

TGRAPH_DEVICE mass weight_of(const draw& rule, float highest, rank_key key) {
  return key == 0 ? 0 : token_weights::at(rule.distance(highest, logit_of(key)));
}

/// The vocabulary is dealt out to the draw's warps 32 tokens at a time, since likely tokens have neighbouring ids.
TGRAPH_DEVICE void for_each_key(const draw_job& job, int warp, std::invocable<rank_key> auto visit) {
  constexpr int stride = draw_blocks * draw_threads;
  constexpr int batch = 8;
  TGRAPH_ROLLED
  for (int first = 32 * warp + threadIdx.x % 32; first < job.rule.vocabulary; first += batch * stride) {
    float logits[batch];
    TGRAPH_UNROLL
    for (int i = 0; i < batch; ++i)
      logits[i] = first + i * stride < job.rule.vocabulary ? __ldcg(job.logits + first + i * stride) : -INFINITY;
    TGRAPH_UNROLL
    for (int i = 0; i < batch; ++i)
      if (const rank_key key = key_of(logits[i], first + i * stride); key != 0) visit(key);
  }
}
TGRAPH_DEVICE int own_warp() { return (blockIdx.x * draw_threads + threadIdx.x) / 32; }

TGRAPH_DEVICE bool is_last_block(draw_state& state) {
  __syncthreads();
  return __syncthreads_or(threadIdx.x < 32 && arrives_last(state.arrivals, draw_blocks)) != 0;
}

/// Gives the host a result. The fence also covers all that the step wrote to it.
TGRAPH_DEVICE void publish(const draw_batch& batch, int value) {
  if (threadIdx.x != 0) return;
  batch.states[blockIdx.y].is_done = true;
  if (blockIdx.y == 0) *batch.picked = greater(value, 0);
  __threadfence_system();
  *static_cast<volatile std::uint64_t*>(&batch.jobs[blockIdx.y].result->ticket_and_value) =
      std::uint64_t{batch.ticket} << 32 | static_cast<word>(value);
}

/// Up to a key for each thread, in shared memory. All of a block's threads make each call.
struct ranked_list {
  using scan = cub::BlockScan<mass, draw_threads, cub::BLOCK_SCAN_WARP_SCANS>;

  rank_key keys[draw_threads];
  mass through[draw_threads];  ///< The mass of each key and all before it.
  int count;
  scan::TempStorage scan_storage;

  /// Lists are short, and counting the greater keys takes one pass.
  TGRAPH_DEVICE void sort() {
    __syncthreads();
    const int size = lesser(count, draw_threads);
    const rank_key own = keys[threadIdx.x];
    int rank = 0;
    for (int other = 0; threadIdx.x < size && other < size; ++other) rank += keys[other] > own ? 1 : 0;
    __syncthreads();
    if (threadIdx.x < size) keys[rank] = own;
    __syncthreads();
  }

  TGRAPH_DEVICE void add_up(mass weight) {
    scan(scan_storage).InclusiveSum(weight, through[threadIdx.x]);
    __syncthreads();
  }

  /// The first rank whose running mass is at least `goal`.
  TGRAPH_DEVICE int reach(mass goal) const { return __syncthreads_count(through[threadIdx.x] < goal); }
};

/// Puts at least the top k into the list, ranked. They are all with the warps whose greatest keys are the top k of
/// those.
TGRAPH_DEVICE void gather_top(const draw_job& job, int k, rank_key warp_greatest, ranked_list& list) {
  word high_bits = 0;  // A bar that is a little low only lengthens the list.
  TGRAPH_ROLLED
  for (word bit = 1U << 31; bit >= 1 << 13; bit /= 2)
    if (__syncthreads_count(warp_greatest >> 32 >= (high_bits | bit)) >= k) high_bits |= bit;
  rank_key bar = greater<rank_key>(rank_key{high_bits} << 32, 1);

  __shared__ short warps[draw_threads];
  __shared__ int warp_count;
  if (threadIdx.x == 0) warp_count = 0;
  __syncthreads();
  if (warp_greatest >= bar) warps[atomicAdd(&warp_count, 1)] = static_cast<short>(threadIdx.x);
  TGRAPH_ROLLED
  for (bool has_overflowed = true; has_overflowed;) {
    if (threadIdx.x == 0) list.count = 0;
    __syncthreads();
    TGRAPH_ROLLED
    for (int i = threadIdx.x / 32; i < warp_count; i += draw_threads / 32)
      for_each_key(job, warps[i], [&](rank_key key) {
        if (key < bar) return;
        if (const int place = atomicAdd(&list.count, 1); place < draw_threads) list.keys[place] = key;
      });
    list.sort();
    has_overflowed = list.count > draw_threads;
    bar = list.keys[k - 1];  // If so, the next round is without all that this one ranked lower.
    __syncthreads();
  }
}

/// The whole of a draw from the top k. Of one from all tokens, it finds the highest logit.
template <int = 0>
__global__ void __launch_bounds__(draw_threads) draw_from_top(const __grid_constant__ draw_batch batch) {
  const draw_job& job = batch.jobs[blockIdx.y];
  const draw& rule = job.rule;
  draw_state& state = batch.states[blockIdx.y];
  wait_for_previous_kernel();

  rank_key greatest = 0;
  for_each_key(job, own_warp(), [&](rank_key key) { greatest = greater(greatest, key); });
  const word high = __reduce_max_sync(all_lanes, static_cast<word>(greatest >> 32));
  const word low = __reduce_max_sync(all_lanes, greatest >> 32 == high ? static_cast<word>(greatest) : 0);
  if (threadIdx.x % 32 == 0) state.keys[own_warp()] = rank_key{high} << 32 | low;
  if (!is_last_block(state)) return;

  __shared__ ranked_list list;
  gather_top(job, greater(rule.top_k, 1), __ldcg(&state.keys[threadIdx.x]), list);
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

  const mass weight = weight_of(rule, highest, own);
  list.add_up(weight);
  const int last_above_min_p = __syncthreads_count(weight >= rule.least) - 1;
  const int last_kept = lesser(last_above_min_p, list.reach(rule.nucleus(list.through[count - 1])));
  publish(batch, id_of(list.keys[list.reach(rule.goal(list.through[last_kept]))]));
}

/// Adds up the mass in each band of distances, and the mass that `min_p` keeps.
template <int = 0>
__global__ void __launch_bounds__(draw_threads) weigh_bands(const __grid_constant__ draw_batch batch) {
  const draw_job& job = batch.jobs[blockIdx.y];
  draw_state& state = batch.states[blockIdx.y];
  wait_for_previous_kernel();
  if (state.is_done) return;

  const float highest = state.highest;
  mass kept = 0;
  for_each_key(job, own_warp(), [&](rank_key key) {
    const word distance = job.rule.distance(highest, logit_of(key));
    const word band = distance / draw_state::band_width;
    const mass weight = token_weights::at(distance);
    if (weight != 0) atomicAdd(&state.bands[band / draw_state::bands_each][band % draw_state::bands_each], weight);
    kept += weight >= job.rule.least ? weight : 0;
  });
  using reduction = cub::BlockReduce<mass, draw_threads>;
  __shared__ reduction::TempStorage storage;
  kept = reduction(storage).Sum(kept);
  if (threadIdx.x == 0) atomicAdd(&state.kept, kept);
}

/// Finds the token at which the running mass reaches a goal, by ranking only its band: first where `top_p` cuts, and
/// then the pick. A band with more tokens than a list holds, as when most logits are equal, is left to the host.
template <int = 0>
__global__ void __launch_bounds__(draw_threads) search_band(const __grid_constant__ draw_batch batch, bool is_pick) {
  const draw_job& job = batch.jobs[blockIdx.y];
  const draw& rule = job.rule;
  draw_state& state = batch.states[blockIdx.y];
  wait_for_previous_kernel();
  if (state.is_done || (!is_pick && rule.top_p == 1)) return;

  __shared__ ranked_list list;
  mass own_bands = 0;
  for (const mass each : state.bands[threadIdx.x]) own_bands += each;
  list.add_up(own_bands);
  const mass goal = is_pick ? rule.goal(state.kept) : rule.nucleus(list.through[draw_threads - 1]);
  const int group = list.reach(goal);
  mass before = group == 0 ? 0 : list.through[group - 1];
  word band = group * draw_state::bands_each;
  for (const mass* each = state.bands[group]; before + *each < goal; ++band) before += *each++;

  const float highest = state.highest;
  for_each_key(job, own_warp(), [&](rank_key key) {
    if (rule.distance(highest, logit_of(key)) / draw_state::band_width != band) return;
    if (const int place = atomicAdd(&state.key_count, 1); place < draw_threads) state.keys[place] = key;
  });
  if (!is_last_block(state)) return;

  const int count = __ldcg(&state.key_count);
  if (count > draw_threads) return publish(batch, -1);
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
