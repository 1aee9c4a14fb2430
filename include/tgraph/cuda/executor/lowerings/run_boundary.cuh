#pragma once

#include <tgraph/cuda/executor/lowerings/placed_plan.cuh>
#include <tgraph/plan/runs.hpp>

#include <cstring>
#include <span>

// Kernels know nothing of tags, and the persistent kernel waits for them. So before a run of kernels its inputs lose
// their tags, on which no result may depend, and after it all that later runs read gets them.
namespace tgraph::gpu::detail {

/// The table of a short step. It travels with the launch, so that the next step can be queued at once.
struct short_table {
  static constexpr int size =
      step_table::bytes({most_decode_tokens, 0, most_decode_tokens, most_decode_tokens}) / sizeof(word);
  alignas(16) word words[size];
};

struct tagged_values {
  static constexpr int most = 16;
  word* starts[most];
  int counts[most];
};

inline constexpr int retagging_threads = 256;
static_assert(short_table::size <= retagging_threads);

/// y counts the activations.
template <int = 0>
__global__ void __launch_bounds__(retagging_threads)
    retag(const __grid_constant__ tagged_values values, word tag, const __grid_constant__ short_table table, word* to) {
  if (to != nullptr && blockIdx.x + blockIdx.y == 0 && threadIdx.x < short_table::size)
    to[threadIdx.x] = table.words[threadIdx.x];
  word* start = values.starts[blockIdx.y];
  for (int i = blockIdx.x * retagging_threads + threadIdx.x; i < values.counts[blockIdx.y];
       i += gridDim.x * retagging_threads)
    start[i] = (start[i] & ~tag_mask) | tag;
}

/// Gives some activations a tag, or none, and copies a table to `to` unless that is null.
inline void launch_retagging(const placed_plan& stages, std::span<const stage_operand> activations, word tag,
                             const short_table& table, byte* to, const launcher& launch) {
  do {
    const int count = lesser(static_cast<int>(activations.size()), tagged_values::most);
    tagged_values values{};
    int longest = 1;
    for (int i = 0; i < count; ++i) {
      values.starts[i] = reinterpret_cast<word*>(stages.values_of(activations[i]));
      longest = greater(longest, values.counts[i] = launch.tokens * activations[i].token_stride);
    }
    const dim3 blocks(lesser(divide_up(longest, retagging_threads), 4 * launch.gpu.multiprocessors), greater(count, 1));
    launch(retag<>, {blocks, retagging_threads}, values, tag, table, reinterpret_cast<word*>(to));
    activations = activations.subspan(count);
  } while (!activations.empty());
}

}  // namespace tgraph::gpu::detail
