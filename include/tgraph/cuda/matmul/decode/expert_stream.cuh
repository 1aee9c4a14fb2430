#pragma once

#include <tgraph/cuda/matmul/decode/panel_stream.cuh>
#include <tgraph/cuda/matmul/routing/expert_plan.hpp>
#include <tgraph/cuda/matmul/routing/top_k.cuh>

#include <cstddef>

// The producer's part in a projection by experts.
namespace tgraph::gpu::detail {

template <bool MayBeScored>
TGRAPH_DEVICE int route_in_producer(const projection_core& stage, const producer& producer, int early) {
  const expert_plan& plan = experts_of(stage);
  const byte* starts[projection_branch::most_matrices];
  word strides[projection_branch::most_matrices];
  word bytes[projection_branch::most_matrices];
  TGRAPH_UNROLL
  for (int part = 0; part < projection_branch::most_matrices; ++part) {
    const panel& first = stage.branch(0).first_panels[part];
    bytes[part] = plan.early_bytes[part];
    starts[part] = first.data + producer.block * bytes[part];
    strides[part] = plan.panel_strides[part] * plan.column_tiles * first.tile_bytes;
  }
  const lane_choice own = choose_experts<MayBeScored>(plan.choice.router, producer, [&](int rank, word expert) {
    if (rank >= early) return;
    TGRAPH_UNROLL
    for (int part = 0; part < projection_branch::most_matrices; ++part)
      if (bytes[part] > 0) prefetch_to_l2(starts[part] + std::size_t{expert} * strides[part], bytes[part]);
  });
  if (producer.block == producer.blocks - 1) write_choices<MayBeScored>(plan.choice.router, producer, own);
  return own.expert;
}

/// Every block works the choices out for itself, which is quicker than waiting for one to pass them on.
template <bool MayBeScored>
TGRAPH_DEVICE int find_experts(const projection_core& stage, producer& producer, int early) {
  const expert_plan& plan = experts_of(stage);
  const float* row = plan.choice.chosen.row(producer.token);
  if (!producer.is_persistent()) wait_for_previous_kernel();
  if (plan.choice.routes()) producer.remembered = {row, route_in_producer<MayBeScored>(stage, producer, early)};
  if (producer.remembered.row == row && plan.choice.chosen.layout.is_dense())
    return lesser(producer.remembered.value, plan.choice.experts - 1);
  return plan.choice.expert_for(read<float, 1>(producer, [&](int /*only*/) {
    return source_in(plan.choice.chosen, producer.token, producer.lane, producer.lane < plan.choice.used);
  })[0]);
}

/// Where an expert's copy is on the GPU, or `no_slot`.
TGRAPH_DEVICE int find_slot(cache_entry* cache, int expert, bool counts_use) {
  auto* const entry = reinterpret_cast<word*>(cache + expert);
  if (counts_use) atomicAdd(entry, 1U << 8 * offsetof(cache_entry, uses));
  return static_cast<int>(*static_cast<volatile word*>(entry) & cache_entry::no_slot);
}

template <bool MayBeScored, bool MayBeStacked>
TGRAPH_DEVICE void stream_experts(const projection_core& stage, producer& producer) {
  const expert_plan& plan = experts_of(stage);
  prefetch_gain(stage, producer);
  const int early = producer.tokens() == 1 && producer.is_persistent() ? plan.early_choices : 0;
  // What is already on its way to L2 needs no time in the pace.
  const float share_of_pace = producer.tokens() - early * reciprocal(plan.choice.used);
  const int own_expert = find_experts<MayBeScored>(stage, producer, early);
  const auto start_of = [&](int part, const byte* stack, int place) {
    return address_of(stack) +
           std::size_t{static_cast<unsigned>(place * plan.panel_strides[part])} *
               static_cast<unsigned>(plan.column_tiles * stage.branch(0).first_panels[part].tile_bytes);
  };
  std::uintptr_t own_starts[] = {start_of(0, stage.branch(0).first_panels[0].data, own_expert),
                                 start_of(1, stage.branch(0).first_panels[1].data, own_expert)};
  if (__builtin_expect(plan.cache != nullptr, false) && producer.lane < plan.choice.used) {
    const int slot = find_slot(plan.cache, own_expert, plan.counts_uses && producer.block == 0);
    TGRAPH_UNROLL
    for (int part = 0; part < projection_branch::most_matrices; ++part)
      if (slot != cache_entry::no_slot) own_starts[part] = start_of(part, plan.slots[part], slot);
  }
  stage.for_each_panel(
      producer.block, producer.blocks, stage.layout.units_at_once, stage.layout.column_tiles,
      [&](const projection_branch& owner, int part, int unit, int /*start*/, int tiles, float sharers) TGRAPH_INLINE {
        const int bytes = owner.first_panels[part].tile_bytes;
        const int at_once = 1 << owner.first_panels[part].chunk_shift;
        if (MayBeStacked && stage.is_stacked) unit = plan.unstacked(unit);
        int rank = plan.choice.is_summed ? 0 : small_quotient(unit, plan.units);
        unit -= rank * plan.units;
        const std::uintptr_t own_start =
            (part == 0 ? own_starts[0] : own_starts[1]) + static_cast<unsigned>(unit * plan.column_tiles * bytes);
        int next = 0;  // Tile of this expert.
        TGRAPH_ROLLED
        for (; tiles > 0; tiles -= at_once) {
          int left = lesser(at_once, tiles);
          producer.send(left * bytes, left, sharers * share_of_pace, [&](const copy_group& copies, byte* to) {
            TGRAPH_ROLLED
            for (int run = 0; left > 0; left -= run, to += run * bytes) {
              run = lesser(left, plan.column_tiles - next);
              const auto* from = pointer_to<const byte>(__shfl_sync(all_lanes, own_start, rank));
              copies.copy<reuse::never>(to, from + next * bytes, run * bytes);
              next += run;
              rank += next == plan.column_tiles;
              next = next == plan.column_tiles ? 0 : next;
            }
          });
        }
      });
}

/// Lane `r` asks for the weight of choice `r`.
TGRAPH_DEVICE auto weight_sources(const projection_core& stage, const warp_context auto& context) {
  return [&choice = experts_of(stage).choice, &context](int /*only*/) {
    return source_in(choice.weights, context.token, context.lane, context.lane < choice.used);
  };
}

}  // namespace tgraph::gpu::detail
