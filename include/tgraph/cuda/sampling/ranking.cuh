#pragma once

#include <tgraph/cuda/executor/device_sampler.cuh>

#include <cfloat>
#include <cub/block/block_scan.cuh>

// No kernel sorts a vocabulary. Its blocks narrow it down to a list, and the last of them to finish ranks that.
// y counts the samples.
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

TGRAPH_DEVICE mass weight_of(const sample_rule& rule, float highest, rank_key key) {
  return key == 0 ? 0 : token_weights::at(rule.distance(highest, logit_of(key)));
}

/// The vocabulary is dealt out to the sample's warps 32 tokens at a time, since likely tokens have neighbouring ids.
/// `Lanes` lanes go through one warp's tokens.
template <int Lanes = 32> struct dealt_tokens {
  static constexpr int stride = sample_blocks * sample_threads;
  static constexpr int batch = 8 * 32 / Lanes;

  const sample_job& job;
  int warp;

  static TGRAPH_DEVICE int offset(int i) { return i * Lanes / 32 * stride + i * Lanes % 32; }

  /// Calls `visit(logits, first)`, where `logits[i]` is that of token `first + offset(i)`.
  TGRAPH_DEVICE void for_each_batch(auto visit) const {
    TGRAPH_ROLLED
    for (int first = 32 * warp + threadIdx.x % Lanes; first < job.rule.vocabulary; first += offset(batch)) {
      float logits[batch];
      TGRAPH_UNROLL
      for (int i = 0; i < batch; ++i)
        logits[i] = first + offset(i) < job.rule.vocabulary ? job.logits[first + offset(i)] : -INFINITY;
      visit(logits, first);
    }
  }

  TGRAPH_DEVICE float highest() const {
    float found = -INFINITY;
    for_each_batch([&](const float (&logits)[batch], int /*first*/) {
      TGRAPH_UNROLL
      for (const float each : logits) found = max_or_nan(found, each);
    });
    return found;
  }

  /// Of the tokens whose logits are at least `least`. It reads those again, from L1, which keeps the code short.
  TGRAPH_DEVICE void for_each_key(std::invocable<rank_key> auto visit, float least = -FLT_MAX) const {
    for_each_batch([&](const float (&logits)[batch], int first) {
      word found = 0;
      TGRAPH_UNROLL
      for (int i = 0; i < batch; ++i) found |= logits[i] >= least ? 1U << i : 0;
      TGRAPH_ROLLED
      for (; found != 0; found &= found - 1) {
        const token id = first + offset(__ffs(static_cast<int>(found)) - 1);
        visit(key_of(job.logits[id], id));
      }
    });
  }
};

/// Calls `visit(tokens)` for those that this warp stands in for.
TGRAPH_DEVICE void for_own_tokens(const sample_job& job, std::invocable<dealt_tokens<>> auto visit) {
  TGRAPH_ROLLED
  for (int warp = (blockIdx.x * sample_threads + threadIdx.x) / 32; warp < sample_threads; warp += gridDim.x * 32)
    visit(dealt_tokens<>{job, warp});
}

TGRAPH_DEVICE bool is_last_block(sample_state& state) {
  __syncthreads();
  return __syncthreads_or(threadIdx.x < 32 && arrives_last(state.arrivals, gridDim.x)) != 0;
}

/// Gives the host a result. One thread calls it, after a system fence that also covers all that the step wrote there.
TGRAPH_DEVICE void announce(const sample_batch& batch, int value) {
  batch.states[blockIdx.y].is_done = true;
  *batch.jobs[blockIdx.y].picked = greater(value, 0);
  *static_cast<volatile std::uint64_t*>(&batch.jobs[blockIdx.y].result->ticket_and_value) =
      std::uint64_t{batch.ticket} << 32 | static_cast<word>(value);
}

TGRAPH_DEVICE void publish(const sample_batch& batch, int value) {
  if (threadIdx.x != 0) return;
  __threadfence_system();
  announce(batch, value);
}

/// Up to a key for each thread, in shared memory. All of a block's threads make each call.
struct ranked_list {
  using scan = cub::BlockScan<mass, sample_threads, cub::BLOCK_SCAN_WARP_SCANS>;

  rank_key keys[sample_threads];
  mass through[sample_threads];  ///< The mass of each key and all before it.
  int count;
  scan::TempStorage scan_storage;

  /// Lists are short, and counting the greater keys takes one pass.
  TGRAPH_DEVICE void sort() {
    __syncthreads();
    const int size = lesser(count, sample_threads);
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

}  // namespace tgraph::gpu::detail
