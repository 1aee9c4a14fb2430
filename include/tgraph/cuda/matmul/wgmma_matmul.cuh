#pragma once

#include <tgraph/cuda/device/wgmma.cuh>
#include <tgraph/cuda/matmul/matmul_input.cuh>
#include <tgraph/cuda/matmul/matmul_output.cuh>
#include <tgraph/cuda/matmul/tile_fragments.cuh>

// A projection of many tokens with warp groups. A task is 16 panels by 128 tokens, over a split of the columns.
// A warp unpacks a tile into registers, and its group multiplies. The block's two groups fall out of step by
// themselves, so that one unpacks while the other multiplies.
namespace tgraph::gpu::detail {

/// Walks through a block's tasks and their column tiles. Neighbouring blocks share weights, which then come from L2.
/// An expert has few blocks of tokens, so there they share inputs, as they do where the plan says so.
template <token_blocks Blocks> struct matmul_cursor {
  int task;
  int block_index;
  int row_block;
  int split = 0;
  int tile = 0;
  int end;
  token_block block{};

  TGRAPH_DEVICE matmul_cursor(const wgmma_matmul& plan, const Blocks& blocks, int column_tiles, int first_task)
      : task(first_task), end(column_tiles) {
    if constexpr (Blocks::are_sorted) {
      block_index = task / plan.row_blocks;
      row_block = task - block_index * plan.row_blocks;
      if (task < plan.tasks()) block = blocks(block_index, 8 * plan.groups);
    } else {
      int index = task;
      if (task >= plan.whole_tasks && plan.splits > 1) {
        split = small_quotient(task - plan.whole_tasks, plan.tasks_a_split());
        index -= split * plan.tasks_a_split();
        tile = small_quotient(column_tiles * split, plan.splits);
        end = small_quotient(column_tiles * (split + 1), plan.splits);
      }
      const int inner = plan.shares_inputs ? plan.row_blocks : plan.token_blocks;
      const int outer = index / inner;
      row_block = plan.shares_inputs ? index - outer * inner : outer;
      block_index = plan.shares_inputs ? outer : index - outer * inner;
    }
  }

  TGRAPH_DEVICE token_block tokens(const Blocks& blocks) const {
    if constexpr (Blocks::are_sorted) return block;
    return blocks(block_index, 8 * wgmma_matmul::groups);
  }

  TGRAPH_DEVICE void advance(const wgmma_matmul& plan, const Blocks& blocks, int column_tiles) {
    if (++tile >= end) *this = {plan, blocks, column_tiles, task + static_cast<int>(gridDim.x)};
  }
};

template <std::derived_from<ops::projection> Op>
inline constexpr int wgmma_units_a_warp = parameters<Op>::branches::most_matrices == 1 ? 2 : 1;

template <std::derived_from<ops::projection> Op, token_blocks Blocks, bool OnlyCommon> class wgmma_matmul_warp {
 public:
  using cursor = matmul_cursor<Blocks>;
  using branches = typename parameters<Op>::branches;
  using shape = wgmma_matmul;
  using product_tile = register_tile<float, 8 * shape::groups>;
  static constexpr int units_a_warp = wgmma_units_a_warp<Op>;

  TGRAPH_DEVICE wgmma_matmul_warp(const projection_record<Op>& stage, const wgmma_matmul& plan,
                                  const matmul_input& input, const step_view& step, const Blocks& blocks)
      : stage_(stage),
        plan_(plan),
        input_(input),
        step_(step),
        blocks_(blocks),
        next_weights_(start(blockIdx.x)),
        next_inputs_(next_weights_) {
    if (threadIdx.x < 2 + 2 * shape::warps) barrier(threadIdx.x).initialise(1);
    if (threadIdx.x < 2) readers_done(threadIdx.x) = 0;
    if constexpr (!OnlyCommon) fill_codebooks(plan.codebooks, 32 * shape::warps);
    __syncthreads();
    for (int buffer = 0; buffer < plan.weight_buffers; ++buffer) fetch_weights(buffer, buffer);
    wait_for_previous_kernel();
    for (int buffer = 0; buffer < 2; ++buffer) fetch_inputs(buffer, warp_ == 0);
  }

  TGRAPH_DEVICE void run() {
    word done = 0;  // Column tiles, over all tasks.
    TGRAPH_ROLLED
    for (int task = blockIdx.x; task < plan_.tasks(); task += gridDim.x) {
      const cursor now = start(task);
      const format_id own_formats[] = {panel_of(now, 0).format, panel_of(now, 1).format};
      product_tile totals[2];
      TGRAPH_ROLLED
      for (int tile = now.tile; tile < now.end; ++tile, ++done) {
        if (branches::extras > 0 && tile == greater(now.tile, now.end - 4))
          prefetch_extras<units_a_warp>(stage_, unit_of(now, 0), now.tokens(blocks_), 8 * shape::groups);
        TGRAPH_ROLLED
        for (int part = 0; part < 2; ++part) {
          const int buffer = plan_.weight_buffers == 2 ? part : 0;
          wait_for(weights_full(buffer), plan_.weight_buffers == 2 ? done : part, step_.alarm);
          weight_tile fragments;
          const format_id format = part == 0 ? own_formats[0] : own_formats[1];
          if (format == format_id::f32) {  // Too large for the buffer.
            unpack_tile<formats::f32>(panel_of(now, part).data + tile * formats::tile<formats::f32>::bytes, lane_,
                                      plan_.codebooks, fragments);
          } else {
            unpack_tile<OnlyCommon>(format, weights(buffer), lane_, plan_.codebooks, fragments);
          }
          fence_async_proxy();  // The next copy must not overtake these reads.
          __syncwarp();
          fetch_weights(buffer, plan_.weight_buffers == 2 ? part : 1 - part);
          if (part == 0) {
            wait_for(barrier(done % 2), done / 2, step_.alarm);
            multiply(totals[0], fragments, done % 2);
          } else {
            multiply(totals[1], fragments, done % 2);
          }
        }
        fetch_inputs(done % 2, is_last_reader(readers_done(done % 2), shape::warps));
      }

      const token_block block = now.tokens(blocks_);
      const bool is_split = !Blocks::are_sorted && plan_.splits > 1 && task >= plan_.whole_tasks;
      if (is_split && !gather_splits(now, divide_up(block.end - block.first, 8), totals)) continue;
      write_products(stage_, unit_of(now, 0), blocks_, block, input_.factors, totals,
                     at<transpose_buffer>(shared(), shape::transpose_offset + warp_ * sizeof(transpose_buffer)));
    }
  }

 private:
  TGRAPH_DEVICE cursor start(int task) const { return {plan_, blocks_, stage_.layout.column_tiles, task}; }
  TGRAPH_DEVICE int unit_of(const cursor& at, int index) const {
    return (at.row_block * shape::warps + warp_) * units_a_warp + index;
  }

  /// Where there is none, another stands in, and its products are dropped.
  TGRAPH_DEVICE panel panel_of(const cursor& at, int part) const {
    const int unit = lesser(unit_of(at, units_a_warp == 2 ? part : 0), stage_.units - 1);
    const int branch = stage_.branch_of(unit);
    const int matrix = lesser(part, branches::matrices_of(branch) - 1);
    return stage_.panel_of(unit + blocks_.first_unit(at.block, matrix), stage_.own_branches[branch], matrix);
  }

  static TGRAPH_DEVICE byte* shared() { return shared_memory() + (-shared_address(shared_memory()) & 1023); }
  static TGRAPH_DEVICE mbarrier barrier(int index) {
    return {shared_address(shared() + shape::control_offset + 8 + 8 * index)};
  }
  static TGRAPH_DEVICE word& readers_done(int buffer) { return at<word>(shared(), shape::control_offset + 4 * buffer); }
  TGRAPH_DEVICE mbarrier weights_full(int buffer) const { return barrier(2 + 2 * warp_ + buffer); }
  TGRAPH_DEVICE byte* weights(int buffer) const {
    return shared() + 2 * shape::input_bytes + (2 * warp_ + buffer) * (shape::weight_bytes / 2);
  }

  TGRAPH_DEVICE void fetch_weights(int buffer, int part) {
    if (next_weights_.task >= plan_.tasks()) return;
    const panel next = panel_of(next_weights_, part);
    const byte* from = next.data + next_weights_.tile * next.tile_bytes;
    const int bytes = next.format == format_id::f32 ? 16 : next.tile_bytes;
    copy_group(weights_full(buffer), bytes).template copy<reuse::soon>(weights(buffer), from, bytes);
    if (plan_.weight_buffers == 1 && (Blocks::are_sorted || next_weights_.block_index % 4 == 0) &&
        next_weights_.tile + 2 < next_weights_.end)
      prefetch_to_l2(from + 2 * next.tile_bytes, next.tile_bytes);
    if (part == 1) next_weights_.advance(plan_, blocks_, stage_.layout.column_tiles);
  }

  /// Every warp keeps count, as any may be the one that `copies`.
  TGRAPH_DEVICE void fetch_inputs(int buffer, bool copies) {
    if (next_inputs_.task >= plan_.tasks()) return;
    if (copies) {
      const token_block block = next_inputs_.tokens(blocks_);
      const int bytes = lesser(shape::groups, (block.end - block.first + 7) >> 3) * 8 * matmul_input::line_bytes;
      const copy_group lines(barrier(buffer), 4 * bytes);
      TGRAPH_UNROLL
      for (int i = 0; i < 4; ++i)
        lines.copy<reuse::soon>(shared() + (4 * buffer + i) * (shape::input_bytes / 4),
                                input_.line(block.first, 4 * next_inputs_.tile + i), bytes);
    }
    next_inputs_.advance(plan_, blocks_, stage_.layout.column_tiles);
  }

  static TGRAPH_DEVICE void multiply(product_tile& totals, weight_tile& fragments, int buffer) {
    const auto inputs = shared_operand::swizzled(shared() + buffer * shape::input_bytes, 8 * matmul_input::line_bytes);
    multiply_as_group(totals, fragments, [&] {
      TGRAPH_UNROLL
      for (int step = 0; step < 16; ++step)
        start_product<8 * shape::groups>(totals.values, fragments.squares[step],
                                         inputs + (step / 4 * (shape::input_bytes / 4) + step % 4 * 32));
    });
  }

  /// True in the warp that ends last among those with these results. It then holds the sum of all splits, in order.
  TGRAPH_DEVICE bool gather_splits(const cursor& now, int groups, product_tile (&totals)[2]) const {
    const int owner = (now.task - now.split * plan_.tasks_a_split() - plan_.whole_tasks) * shape::warps + warp_;
    const auto for_each = [&](int split, auto visit) {
      float4* partial =
          reinterpret_cast<float4*>(plan_.partials) + (owner * plan_.splits + split) * 2 * shape::groups * 32 + lane_;
      TGRAPH_UNROLL
      for (int i = 0; i < 2 * shape::groups; ++i) visit(totals[i % 2].values[i / 2], partial + 32 * i, i / 2 < groups);
    };
    const bool keeps_own = now.split < 2;  // The first two terms may swap places.
    for_each(now.split, [&](float (&total)[4], float4* to, bool is_live) {
      if (is_live) *to = {total[0], total[1], total[2], total[3]};
      if (!keeps_own) total[0] = total[1] = total[2] = total[3] = 0;
    });
    if (!arrives_last(step_.counters[owner], plan_.splits)) return false;
    TGRAPH_ROLLED
    for (int split = 0; split < plan_.splits; ++split) {
      if (keeps_own && split == now.split) continue;
      for_each(split, [](float (&total)[4], float4* from, bool is_live) {
        add_to(total, is_live ? load_from_l2(from) : float4{});
      });
    }
    return true;
  }

  const projection_record<Op>& stage_;
  const wgmma_matmul& plan_;
  const matmul_input& input_;
  const step_view& step_;
  const Blocks& blocks_;
  int lane_ = threadIdx.x % 32;
  int warp_ = warp_index();
  cursor next_weights_;
  cursor next_inputs_;
};

template <std::derived_from<ops::projection> Op, token_blocks Blocks, bool OnlyCommon>
__global__ void __launch_bounds__(32 * wgmma_matmul::warps, 1)
    multiply_with_wgmma([[maybe_unused]] const __grid_constant__ projection_record<Op> stage,
                        [[maybe_unused]] const __grid_constant__ wgmma_matmul plan,
                        [[maybe_unused]] const __grid_constant__ matmul_input input,
                        [[maybe_unused]] const __grid_constant__ step_view step,
                        [[maybe_unused]] const __grid_constant__ Blocks blocks) {
  if constexpr (has_wgmma && Blocks::are_sorted) {
    wait_for_previous_kernel();
    wgmma_matmul counted = plan;
    counted.token_blocks = *static_cast<const volatile int*>(blocks.count);
    wgmma_matmul_warp<Op, Blocks, OnlyCommon>(stage, counted, input, step, blocks).run();
  } else if constexpr (has_wgmma) {
    wgmma_matmul_warp<Op, Blocks, OnlyCommon>(stage, plan, input, step, blocks).run();
  }
}

}  // namespace tgraph::gpu::detail
