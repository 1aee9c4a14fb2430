#pragma once

#include <tgraph/cuda/executor/step_kernel/producer.cuh>
#include <tgraph/cuda/matmul/projection_record.hpp>

namespace tgraph::gpu::detail {

TGRAPH_DEVICE void prefetch_gain(const projection_core& stage, const producer& sender) {
  if (stage.input.gain != nullptr && sender.block == 0)
    prefetch_to_l2(stage.input.gain, round_up(stage.input.columns * 4, 16));
}

/// For a block with one unit, which may be more than its ring has room for.
TGRAPH_DEVICE void prefetch_panels(const projection_core& stage, const producer& sender) {
  const projection_branch& first = stage.branch(0);
  if (sender.block >= first.end_unit) return;
  const panel own = stage.panel_of(sender.block, first, 0);
  prefetch_to_l2(own.data, stage.layout.column_tiles * own.tile_bytes);
}

/// Sends a block's panels into the ring.
TGRAPH_DEVICE void stream_panels(const projection_core& stage, producer& sender, int batch, int window) {
  prefetch_gain(stage, sender);
  stage.for_each_panel(
      sender.block, sender.blocks, batch, window,
      [&](const projection_branch& owner, int part, int unit, int start, int end, float sharers) TGRAPH_INLINE {
        const panel own = stage.panel_of(unit, owner, part);
        TGRAPH_ROLLED
        for (int tile = start; tile < end; tile += 1 << own.chunk_shift) {
          const int count = lesser(1 << own.chunk_shift, end - tile);
          sender.send({own.data + tile * own.tile_bytes, nullptr, count * own.tile_bytes, count}, sharers);
        }
      });
}

}  // namespace tgraph::gpu::detail
