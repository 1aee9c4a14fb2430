#pragma once

#include <tgraph/cuda/attention/wide_layout.hpp>
#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/cuda/matmul/stream_k/plan.hpp>
#include <tgraph/plan/stages/attention.hpp>

#include <cstdint>

namespace tgraph::gpu::detail {

/// As many as the registers allow.
TGRAPH_HOST_DEVICE constexpr int prefill_warps(int width) { return width <= 64 ? 16 : width <= 128 ? 12 : 8; }
TGRAPH_HOST_DEVICE constexpr int prefill_rows(int width) {
  return width > largest_head ? 64 : 16 * prefill_warps(width);
}

/// How flash attention is cut up. A block takes a tile of the queries that share a cached head. When those are few,
/// the pages are split over blocks too.
struct prefill_plan {
  static constexpr int most_waves = 3;
  static constexpr int most_buffers = 6;
  static constexpr int control_bytes = 128;
  static constexpr int fixed_bytes = control_bytes + 16 * largest_head;  // Products run on past a narrow head.
  /// In the mean prompt of a step. Having two pages under way costs a block 1.6 us on an H100, which few pages cannot
  /// repay.
  static constexpr int least_pipelined_tokens = 512;

  int width;
  int buffers = 0;  ///< For a page of keys and values each. Without any, wide heads are read straight from L2.
  int shared_bytes = 0;
  float* partials = nullptr;
  matmul_input next{};     ///< If it has values, the results go there as the input of the next stage, and nowhere else.
  std::uint16_t* queries;  ///< [token][head][padded size], as halves that are already scaled.

  /// Wider heads leave too few registers to have two pages under way.
  static constexpr bool suits_pipeline(int width, bool is_in_halves) { return width <= 128 && is_in_halves; }

  static int width_for(int head_size) { return head_size <= 64 ? 64 : head_size <= 128 ? 128 : largest_head; }
  static std::size_t query_bytes(const attention_core& core, int tokens) {
    return sizeof(std::uint16_t) * tokens * core.keys.heads * core.group * round_up(core.keys.head_size, 16);
  }

  /// Attention may write the next matmul's input while it still reads its queries.
  static std::size_t queries_offset(const attention_core& core, const stage_needs& needs) {
    const int columns = core.keys.heads * core.group * core.keys.head_size;
    const bool may_be_long = !core.is_wide && needs.most_tokens > stream_k_plan::most_tokens;
    const std::size_t long_input =
        split_k_bytes(needs.gpu) + matmul_input::bytes(needs.most_tokens, divide_up(columns, formats::tile_columns));
    return greater(stream_k_plan::input_space(columns), may_be_long ? long_input : 0);
  }

  prefill_plan(const attention_core& core, stage_needs& needs) : width(width_for(core.keys.head_size)) {
    if (core.is_wide) {
      queries = pointer_to<std::uint16_t>(needs.scratch + queries_offset(core, needs));
      needs.kernel_shared_bytes = wide_prefill_layout(core).bytes();
      if (needs.gpu.has_wgmma && core.keys.type == cache_type::f16) plan_wide_buffers(core, needs.gpu);
      if (!needs.is_persistent)
        needs.scratch_bytes =
            greater(needs.scratch_bytes, queries_offset(core, needs) + query_bytes(core, needs.most_tokens));
      return;
    }
    const int buffer_bytes = 2 * page_positions / tile_positions * core.keys.tile_bytes;
    const bool is_pipelined = needs.gpu.has_wgmma && suits_pipeline(width, core.keys.type == cache_type::f16);
    const int for_queries = is_pipelined ? prefill_rows(width) * width : 0;  // Half of each.
    buffers = lesser(most_buffers, (needs.gpu.shared_bytes - fixed_bytes - for_queries) / buffer_bytes);
    shared_bytes = fixed_bytes + for_queries + buffers * buffer_bytes;
    needs.kernel_shared_bytes = fixed_bytes + for_queries + (is_pipelined ? 3 : 1) * buffer_bytes;

    const std::size_t partial_bytes =
        4 * sizeof(float) * most_waves * needs.gpu.multiprocessors * 32 * prefill_warps(width) * (width / 8 + 1);
    const std::size_t partials_offset =
        queries_offset(core, needs) + round_up(query_bytes(core, needs.most_tokens), 256);
    queries = pointer_to<std::uint16_t>(needs.scratch + queries_offset(core, needs));
    partials = pointer_to<float>(needs.scratch + partials_offset);
    if (!needs.is_persistent) needs.scratch_bytes = greater(needs.scratch_bytes, partials_offset + partial_bytes);
  }

  /// The queries follow them, and take as much as a page of keys.
  void plan_wide_buffers(const attention_core& core, const device_limits& gpu) {
    const int page_bytes = page_positions / tile_positions * core.keys.tile_bytes;
    const int buffer_bytes = (core.is_latent ? 1 : 2) * page_bytes;
    buffers = lesser(most_buffers, (gpu.shared_bytes - fixed_bytes - page_bytes) / buffer_bytes);
    shared_bytes = fixed_bytes + page_bytes + buffers * buffer_bytes;
  }

  /// The splits that keep the GPU fullest. Where one wave of blocks would leave much of it idle, several waves of
  /// shorter ones do not.
  static int splits_for(int tiles, int multiprocessors) {
    const auto time = [&](int splits) { return divide_up(tiles * splits, multiprocessors) * (1.0 / splits + 0.04); };
    int best = 1;
    for (int splits = 2; splits <= 16 && tiles < multiprocessors && tiles * splits <= most_waves * multiprocessors;
         ++splits)
      if (time(splits) < time(best)) best = splits;
    return best;
  }
};

}  // namespace tgraph::gpu::detail
