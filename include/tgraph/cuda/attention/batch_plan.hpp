#pragma once

#include <tgraph/cuda/attention/decode_plan.hpp>
#include <tgraph/cuda/attention/prefill_plan.hpp>
#include <tgraph/cuda/executor/planning/step_table.hpp>

namespace tgraph::gpu::detail {

/// How the attention of many sequences' single tokens is cut up. A block is one `decode_task` of one bundle of query
/// heads. It is small, so that several share a multiprocessor and hide each other's start and end.
struct batch_attention_plan {
  static constexpr int warps = 2;  ///< Each has half the values.
  static constexpr int most_buffers = 16;
  static constexpr int control_bytes = 8 * most_buffers;

  int width;
  int bundles_a_head;
  int bundles;
  int query_bytes;  ///< With padding that spreads queries over the banks.
  int buffer_bytes;
  std::uint16_t* queries;  ///< As for `prefill_plan`, and in the same place.
  float* partials;

  batch_attention_plan(const attention_core& core, stage_needs& needs)
      : width(prefill_plan::width_for(core.keys.head_size)),
        bundles_a_head(divide_up(core.group, bundle_heads)),
        bundles(core.keys.heads * bundles_a_head),
        query_bytes(2 * round_up(core.keys.head_size, 16) + 16),
        buffer_bytes(2 * core.keys.tile_bytes),
        queries(pointer_to<std::uint16_t>(needs.scratch + prefill_plan::queries_offset(core, needs))) {
    const std::size_t partials_offset =
        prefill_plan::queries_offset(core, needs) + round_up(prefill_plan::query_bytes(core, needs.most_tokens), 256);
    partials = pointer_to<float>(needs.scratch + partials_offset);
    if (core.is_wide || needs.is_persistent || needs.most_tokens < least_sorted_sequences) return;
    needs.attention_bundles = bundles;
    needs.scratch_bytes = greater(needs.scratch_bytes, partials_offset + partial_bytes());
  }

  /// Each split of a sequence leaves one for each warp.
  TGRAPH_HOST_DEVICE int partial_quads() const { return (width / 32 + 1) * 32; }
  std::size_t partial_bytes() const {
    return 4 * sizeof(float) * partial_quads() * warps * bundles * 2 * decode_task::most_extra(bundles);
  }

  TGRAPH_HOST_DEVICE int buffers_offset() const { return control_bytes + bundle_heads * query_bytes; }

  /// Few blocks need more tiles in flight each.
  int buffers_for(int tasks, const device_limits& gpu) const {
    const int room = gpu.shared_bytes / divide_up(tasks * bundles, gpu.multiprocessors) - buffers_offset() - 1024;
    return greater(3, lesser(most_buffers, room / buffer_bytes));
  }
};

}  // namespace tgraph::gpu::detail
