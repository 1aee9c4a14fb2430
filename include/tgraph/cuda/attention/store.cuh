#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/head_steps.cuh>
#include <tgraph/cuda/attention/scores.cuh>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/plan/stages/attention.hpp>

namespace tgraph::gpu::detail {

/// How many heads of a width a warp can take. They share their angles and gains, and their reads overlap.
TGRAPH_HOST_DEVICE constexpr int most_heads_a_warp(int width) {
  return width <= 128 ? 4 : width <= largest_head ? 2 : 1;
}

/// Divides a token's heads among warps. A short step has warps to spare, and is quickest with one head for each.
struct head_groups {
  int each;

  head_groups(int head_size, int tokens) : each(tokens > 256 ? most_heads_a_warp(head_size) : 1) {}

  int of(int heads) const { return divide_up(heads, each); }
};

/// For kernels with a warp for each group of heads: x counts the tokens, and y the groups, four to a block.
struct head_context : token_context {
  static constexpr int warps = 4;

  int group = blockIdx.y * warps + warp_index();
  int each;

  static launch_shape shape(int tokens, int groups) { return {dim3(tokens, divide_up(groups, warps)), 32 * warps}; }

  TGRAPH_DEVICE head_context(const step_view& view, head_groups groups) : token_context{view}, each(groups.each) {}

  /// Calls `visit(first, count)` if this warp has some of these heads. The next call's follow them.
  TGRAPH_DEVICE void among(int heads, std::invocable<int, int> auto visit) {
    if (group >= 0 && group * each < heads) visit(group * each, lesser(each, heads - group * each));
    group -= small_quotient(heads + each - 1, each);
  }

  /// The angles and the gains are at hand by now, so it waits only here.
  template <int Count> TGRAPH_DEVICE void receive(loads<float, Count>& values, load_sources auto sources) const {
    wait_for_previous_kernel();
    values.issue(sources);
  }
};

/// Reads a warp's heads as halves, each padded to a multiple of 16. Heads without steps are read by fours.
template <int MostSize, class... Step>
TGRAPH_DEVICE void read_group(const head_source<Step...>& source, int first, int count, const head_context& context,
                              __half* to, float scale) {
  const int size = source.shape.columns;
  const float* start = source.x.at(context.token, first * size);
  if (sizeof...(Step) == 0 && source.x.layout.is_dense() && size % 16 == 0 && size <= largest_head &&
      address_of(start) % 16 == 0) {
    const auto index = [&](int i) { return 128 * i + 4 * context.lane; };
    wait_for_previous_kernel();
    loads<float4, 4> x;
    x.issue([&](int i) { return load_source{start + index(i), index(i) < count * size, false}; });
    const auto pack = [scale](float a, float b) {
      return pack_halves(clamp_to_half(a * scale), clamp_to_half(b * scale));
    };
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i)
      if (index(i) < count * size)
        *reinterpret_cast<uint2*>(to + index(i)) = {pack(x[i].x, x[i].y), pack(x[i].z, x[i].w)};
    return;
  }
  with_head_width<MostSize>(size, [&]<int Width> {
    read_head<Width, most_heads_a_warp(Width)>(source, first, context, to, scale, 0, count, round_up(size, 16));
  });
}

template <int MostSize, std::derived_from<ops::any_store> Store>
TGRAPH_DEVICE void store_heads_of(const parameters<Store>& stage, head_context& context) {
  __shared__ alignas(16) __half rows[head_context::warps][greater(MostSize, 512)];
  __half* own = rows[threadIdx.x / 32];
  context.among(stage.cache.heads, [&](int first, int count) TGRAPH_INLINE {
    const int stride = round_up(stage.cache.head_size, 16);
    const cache_cell cell(stage.cache, first, context);
    // A lone token fills only parts of sectors, for each of which L2 would go to memory. Attention needs them anyway.
    if (const step_row& row = context.row(); row.earlier + row.later == 0 && stage.cache.type == cache_type::f16)
      for (int i = 0, half = stage.cache.tile_bytes / 2; i < count; ++i)
        prefetch_to_l2(cell.of_later_head(stage.cache, i).tile + cell.position / 8 * half, half);
    read_group<MostSize>(stage.source, first, count, context, own, 1);
    if (stage.cache.rotation > 1) rotate_halves(own, count * stride, stage.cache.rotation, context.lane);
    __syncwarp();
    TGRAPH_ROLLED
    for (int i = 0; i < count; ++i)
      write_cell<MostSize>(stage.cache, cell.of_later_head(stage.cache, i), own + i * stride, context.lane);
  });
}

/// Writes queries as the kernels of long steps read them.
template <std::derived_from<ops::any_attention> Attention>
TGRAPH_DEVICE void prepare_queries_of(const parameters<Attention>& stage, std::uint16_t* to, head_context& context) {
  const shape all = stage.queries.shape;
  context.among(all.rows, [&](int first, int count) TGRAPH_INLINE {
    const int stride = round_up(all.columns, 16);
    auto* own = reinterpret_cast<__half*>(to) + (static_cast<std::size_t>(context.token) * all.rows + first) * stride;
    const float scale = stage.core.scale_for(context.row()) * log2_of_e;
    read_group<Attention::cache_form::most_size>(stage.queries, first, count, context, own, scale);
    if (stage.core.keys.rotation > 1) rotate_halves(own, count * stride, stage.core.keys.rotation, context.lane);
  });
}

template <std::derived_from<ops::any_store> Store>
__global__ void __launch_bounds__(32 * head_context::warps)
    store_heads(const __grid_constant__ parameters<Store> stage, head_groups groups,
                const __grid_constant__ step_view step) {
  head_context context(step, groups);
  store_heads_of<widest_head>(stage, context);
}

/// All that comes before the attention itself.
template <class Attention, class KeyStore, class ValueStore>
__global__ void __launch_bounds__(32 * head_context::warps)
    prepare_heads(const __grid_constant__ parameters<ops::self_attention<Attention, KeyStore, ValueStore>> stage,
                  std::uint16_t* queries, head_groups groups, const __grid_constant__ step_view step) {
  using form = typename Attention::cache_form;
  head_context context(step, groups);
  prepare_queries_of<Attention>(stage, queries, context);
  store_heads_of<form::most_size>(stage.key, context);
  if constexpr (!form::is_latent) store_heads_of<form::most_size>(stage.value, context);
}

template <class... Step> struct body<ops::store<Step...>> {
  static void launch(const parameters<ops::store<Step...>>& stage, const launcher& launch) {
    const head_groups groups(stage.cache.head_size, launch.tokens);
    launch(store_heads<ops::store<Step...>>, head_context::shape(launch.tokens, groups.of(stage.cache.heads)), stage,
           groups, launch.step);
  }
};

}  // namespace tgraph::gpu::detail
