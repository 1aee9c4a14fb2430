#pragma once

#include <tgraph/cuda/matmul/expert_plan.hpp>
#include <tgraph/cuda/matmul/panel_stream.cuh>
#include <tgraph/cuda/matmul/top_k.cuh>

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

template <bool MayBeScored, bool MayBeStacked>
TGRAPH_DEVICE void stream_experts(const projection_core& stage, producer& producer) {
  const expert_plan& plan = experts_of(stage);
  prefetch_gain(stage, producer);
  const int early = producer.tokens() == 1 && producer.is_persistent() ? plan.early_choices : 0;
  // What is already on its way to L2 needs no time in the pace.
  const float share_of_pace = producer.tokens() - early * reciprocal(plan.choice.used);
  const int own_expert = find_experts<MayBeScored>(stage, producer, early);
  const auto panel_of = [&](const projection_branch& owner, int part, int rank, int unit) {
    panel found = owner.first_panels[part];
    const unsigned index = __shfl_sync(all_lanes, own_expert, rank) * plan.panel_strides[part] + unit;
    found.data += std::size_t{index} * static_cast<unsigned>(plan.column_tiles * found.tile_bytes);
    return found;
  };
  stage.for_each_panel(
      producer.block, producer.blocks, stage.layout.units_at_once, stage.layout.column_tiles,
      [&](const projection_branch& owner, int part, int unit, int /*start*/, int tiles, float sharers) TGRAPH_INLINE {
        const int bytes = owner.first_panels[part].tile_bytes;
        const int at_once = 1 << owner.first_panels[part].chunk_shift;
        if (MayBeStacked && stage.is_stacked) unit = plan.unstacked(unit);
        int rank = plan.choice.is_summed ? 0 : small_quotient(unit, plan.units);
        unit -= rank * plan.units;
        int next = 0;  // Tile of this expert.
        TGRAPH_ROLLED
        for (; tiles > 0; tiles -= at_once) {
          int left = lesser(at_once, tiles);
          producer.send(left * bytes, left, sharers * share_of_pace, [&](const copy_group& copies, byte* to) {
            TGRAPH_ROLLED
            for (int run = 0; left > 0; left -= run, to += run * bytes) {
              run = lesser(left, plan.column_tiles - next);
              copies.copy<reuse::never>(to, panel_of(owner, part, rank, unit).data + next * bytes, run * bytes);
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
