#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/matmul/decode/expert_stream.cuh>

// Before a long step multiplies experts that are in host memory, it puts them in the lanes.
namespace tgraph::gpu::detail {

struct expert_sources {
  panel in_host[projection_branch::most_matrices];
  byte* lanes[projection_branch::most_matrices];
};

/// x counts the experts, y the shares of one, and z the matrices. With no `tokens` the misses are being streamed, and
/// it takes all that have slots.
template <int = 0>
__global__ void __launch_bounds__(256) gather_experts(const __grid_constant__ expert_plan plan,
                                                      const __grid_constant__ expert_sources sources, int tokens) {
  const int expert = blockIdx.x;
  const int part = blockIdx.z;
  const int used = plan.choice.used;
  bool is_chosen = false;
  for (int i = threadIdx.x; i < tokens * used; i += blockDim.x)
    is_chosen = is_chosen || plan.choice.expert_for(*plan.choice.chosen.at(i / used, i % used)) == expert;
  if (__syncthreads_or(is_chosen) == 0 && tokens > 0) return;
  const int slot =
      find_slot(plan.cache, expert, plan.counts_uses && tokens > 0 && threadIdx.x + blockIdx.y + part == 0);
  if (slot == cache_entry::no_slot && tokens == 0) return;

  const std::size_t panel_bytes = plan.column_tiles * sources.in_host[part].tile_bytes;
  const std::size_t stride = plan.panel_strides[part] * panel_bytes;
  const auto* __restrict__ from = reinterpret_cast<const uint4*>(
      slot != cache_entry::no_slot ? plan.slots[part] + slot * stride : sources.in_host[part].data + expert * stride);
  auto* __restrict__ to = reinterpret_cast<uint4*>(sources.lanes[part] + expert * stride);
#pragma unroll 4
  for (std::size_t i = blockIdx.y * blockDim.x + threadIdx.x; i < plan.units * panel_bytes / sizeof(uint4);
       i += gridDim.y * blockDim.x)
    to[i] = __ldcs(from + i);
}

/// `joined` has the matrices in host memory, and `each` those in the lanes. The launcher must not overlap.
template <int = 0>
void launch_gather(const projection_core& joined, const projection_core& each, const launcher& launch) {
  constexpr int shares = 16;
  const expert_plan& plan = experts_of(joined);
  expert_sources sources{};
  for (int part = 0; part < joined.most_matrices; ++part) {
    sources.in_host[part] = joined.branch(0).first_panels[part];
    sources.lanes[part] = const_cast<byte*>(each.branch(0).first_panels[part].data);
  }
  launch(gather_experts<>, {dim3(plan.choice.experts, shares, joined.most_matrices), 256}, plan, sources,
         launch.streams_experts ? 0 : launch.tokens);
}

}  // namespace tgraph::gpu::detail
