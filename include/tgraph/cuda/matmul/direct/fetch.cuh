#pragma once

#include <tgraph/cuda/matmul/direct/ring.cuh>

// The warps that fill a direct matmul's ring: two copy, and two work out how the sums follow the weights' scales.
namespace tgraph::gpu::detail {

/// A panel of a task. Where there is none, another stands in, and its products are dropped.
template <std::derived_from<ops::projection> Op>
TGRAPH_DEVICE const byte* find_panel(const projection_record<Op>& stage, const direct_matmul& plan,
                                     const token_blocks auto& blocks, const direct_task& task, int index) {
  using branches = typename parameters<Op>::branches;
  constexpr int matrices = branches::most_matrices;
  const int own = lesser(task.first_panel + lesser(index, plan.panels - 1), stage.units * matrices - 1);
  const int unit = plan.unit_at(own / matrices);
  if (plan.converted != nullptr)
    return plan.converted + std::size_t{1} * ((task.block.expert * stage.units + unit) * matrices + own % matrices) *
                                (stage.layout.column_tiles * plan.tile_bytes(plan.elements));
  const int branch = stage.branch_of(unit);
  const int matrix = lesser(own % matrices, branches::matrices_of(branch) - 1);
  return stage.panel_of(unit + blocks.first_unit(task.block, matrix), stage.own_branches[branch], matrix).data;
}

/// The panel that a lane of a copying warp would copy. The warps of a cluster take them in turn.
TGRAPH_DEVICE int panel_to_copy(const direct_matmul& plan, int copier) {
  return (threadIdx.x % 32 * plan.cluster + (blockIdx.x & (plan.cluster - 1))) * plan.copying_warps + copier;
}

/// Each warp takes half of the tokens and of the panels, as one could not start the copies quickly enough.
TGRAPH_DEVICE void copy_lines(const direct_matmul& plan, direct_ring& ring, int copier, const matmul_input& input,
                              const token_block& block, const byte* own_panel) {
  const int input_bytes = lesser(round_up(block.end - block.first, 8), plan.task_tokens) / 2 * input.line_bytes;
  const int index = panel_to_copy(plan, copier);
  TGRAPH_ROLLED
  for (int line = 0; line < plan.lines; ++line, ring.advance()) {
    ring.wait_until_free();
    if (line < plan.buffers)
      fence_async_proxy();  // An epilogue may have written there, and its own fence would wait for its results.
    const mbarrier full = ring.full(ring.buffer);
    const copy_group copies(full, input_bytes + plan.panels / 2 * formats::slab_bytes);
    copies.copy<reuse::soon>(ring.inputs() + copier * input_bytes, input.line(block.first, line) + copier * input_bytes,
                             input_bytes);
    byte* to = ring.weights() + index * formats::slab_bytes;
    if (!has_wgmma || plan.cluster == 1) {
      copies.copy_each(plan.panels / 2, to, own_panel, formats::slab_bytes);
    } else if (index < plan.panels) {
      copy_to_pair(to, own_panel, formats::slab_bytes, full);
    }
    __syncwarp();
    own_panel += formats::slab_bytes;
    if (plan.elements != element_type::halves && line % 2 == 1)
      own_panel += plan.tile_bytes(plan.elements) - 2 * formats::slab_bytes;
  }
}

/// Sums are kept in the units of the line that is being added, so they are scaled only where those change: never for
/// weights with one scale a row. After the last line the unit is one. Four lanes share a panel.
TGRAPH_DEVICE void follow_scales(const direct_matmul& plan, direct_ring& ring, int place, const byte* own_panel) {
  using tile = formats::tile<formats::fp8>;
  const auto start = [&](int line) {
    return own_panel + line / 2 * tile::bytes + tile::scale_offset(place % 4 * 2, line % 2);
  };
  const auto scales = [&](int line) {
    return line < plan.lines ? load_from_l2(reinterpret_cast<const float4*>(start(line))) : float4{1, 1, 1, 1};
  };
  const auto pass = [&](float4 now, float4 next) {
    const auto ratio = [](float a, float b) { return a == b ? 1 : a * reciprocal(b); };
    const bool changes =
        __any_sync(all_lanes, now.x != next.x || now.y != next.y || now.z != next.z || now.w != next.w);
    ring.wait_until_free();
    direct_ring::control& own = ring.control_of(ring.buffer);
    (&at<float4>(reinterpret_cast<byte*>(own.ratios), 0))[place] = {ratio(now.x, next.x), ratio(now.y, next.y),
                                                                    ratio(now.z, next.z), ratio(now.w, next.w)};
    if (place % 32 == 0) own.changes_units[place / 32] = changes;
    __syncwarp();
    if (is_elected()) ring.full(ring.buffer).arrive();
    ring.advance();
  };
  constexpr int ahead = 8;
  TGRAPH_ROLLED
  for (int line = 2; line < lesser(ahead, plan.lines); line += 2) prefetch_line(start(line));
  float4 first = scales(0);
  float4 second = scales(1);
  TGRAPH_ROLLED
  for (int line = 0; line < plan.lines; line += 2) {
    const float4 third = scales(line + 2);
    const float4 fourth = scales(line + 3);
    if (line + ahead < plan.lines) prefetch_line(start(line + ahead));
    pass(first, second);
    if (line + 1 < plan.lines) pass(second, third);
    first = third;
    second = fourth;
  }
}

}  // namespace tgraph::gpu::detail
