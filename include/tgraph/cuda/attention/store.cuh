#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/head_steps.cuh>
#include <tgraph/cuda/attention/scores.cuh>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/plan/stages/attention.hpp>

namespace tgraph::gpu::detail {

/// For kernels with a warp for each head: x counts the tokens, and y the heads, four to a block.
struct head_context : token_context {
  static constexpr int warps = 4;

  int head = blockIdx.y * warps + warp_index();

  static launch_shape shape(int tokens, int heads) { return {dim3(tokens, divide_up(heads, warps)), 32 * warps}; }

  TGRAPH_DEVICE explicit head_context(const step_view& view) : token_context{view} {}

  /// The angles and the gains are at hand by now, so it waits only here.
  template <int Count> TGRAPH_DEVICE void receive(loads<float, Count>& values, load_sources auto sources) const {
    wait_for_previous_kernel();
    values.issue(sources);
  }
};

template <int MostSize, std::derived_from<ops::any_store> Store>
TGRAPH_DEVICE void store_head(const parameters<Store>& stage, int head, const head_context& context) {
  __shared__ alignas(16) __half rows[head_context::warps][MostSize];
  __half* row = rows[threadIdx.x / 32];
  const cache_cell cell(stage.cache, head, context);
  with_head_width<MostSize>(stage.cache.head_size,
                            [&]<int Width> { read_head<Width>(stage.source, head, context, row); });
  __syncwarp();
  write_cell<MostSize>(stage.cache, cell, row, context.lane);
}

/// Writes a query as the kernels of long steps read it.
template <std::derived_from<ops::any_attention> Attention>
TGRAPH_DEVICE void prepare_query(const parameters<Attention>& stage, std::uint16_t* to, const head_context& context) {
  const auto [size, heads] = stage.queries.shape;
  to += (static_cast<std::size_t>(context.token) * heads + context.head) * round_up(size, 16);
  const float scale = stage.core.scale_for(context.row()) * log2_of_e;
  with_head_width<Attention::cache_form::most_size>(size, [&]<int Width> {
    read_head<Width>(stage.queries, context.head, context, reinterpret_cast<__half*>(to), scale);
  });
}

template <std::derived_from<ops::any_store> Store>
__global__ void __launch_bounds__(32 * head_context::warps)
    store_heads(const __grid_constant__ parameters<Store> stage, const __grid_constant__ step_view step) {
  const head_context context(step);
  if (context.head < stage.cache.heads) store_head<widest_head>(stage, context.head, context);
}

/// All that comes before the attention itself. The heads are the queries, then the keys and then the values.
template <class Attention, class KeyStore, class ValueStore>
__global__ void __launch_bounds__(32 * head_context::warps)
    prepare_heads(const __grid_constant__ parameters<ops::self_attention<Attention, KeyStore, ValueStore>> stage,
                  std::uint16_t* queries, const __grid_constant__ step_view step) {
  using form = typename Attention::cache_form;
  const head_context context(step);
  const int key = context.head - stage.queries.shape.rows;
  const int value = key - stage.key.cache.heads;
  if (key < 0) return prepare_query<Attention>(stage, queries, context);
  if (value < 0) return store_head<form::most_size>(stage.key, key, context);
  if constexpr (!form::is_latent) {
    if (value < stage.value.cache.heads) store_head<form::most_size>(stage.value, value, context);
  }
}

template <class... Step> struct body<ops::store<Step...>> {
  static void launch(const parameters<ops::store<Step...>>& stage, const launcher& launch) {
    launch(store_heads<ops::store<Step...>>, head_context::shape(launch.tokens, stage.cache.heads), stage, launch.step);
  }
};

}  // namespace tgraph::gpu::detail
