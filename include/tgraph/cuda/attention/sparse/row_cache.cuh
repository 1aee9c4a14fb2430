#pragma once

#include <tgraph/cuda/attention/head_steps.cuh>
#include <tgraph/cuda/attention/sparse/records.hpp>
#include <tgraph/cuda/device/mma.cuh>
#include <tgraph/cuda/executor/stage_kernel.cuh>

#include <utility>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::same_as<Op, ops::pool_block>
struct body<Op> {
  using record = detail::record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.size, block_threads); }

  static void launch(record stage, const launcher& launch) {
    if (launch.tokens > most_decode_tokens) {
      stage.keeps = false;
      launch_alone<Op>(stage, launch);
      std::swap(stage.pools, stage.keeps);
    }
    launch_alone<Op>(stage, launch);
  }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    if (stage.pools)
      for_each_element(context, stage.size, [&](int result) TGRAPH_INLINE { pool(stage, context, result); });
    const step_row& row = context.row();
    if (!stage.keeps || row.later >= stage.history.slots) return;
    context.block = context.blocks - 1 - context.block;  // The first blocks are pooling.
    for_each_element(context, stage.history.size, [&](int column) {
      const bool exists = column < stage.history.size;
      auto x = read<float, 1>(context, [&](int /*only*/) {
        return load_source{stage.in_step(context.token, column), exists, is_constant(stage, column)};
      });
      if (exists) stage.history.after(row.sequence, row.index)[column] = x[0];
    });
  }

 private:
  static TGRAPH_DEVICE bool is_constant(const record& stage, int column) {
    return (column < stage.width ? stage.values : stage.scores).token_stride == 0;
  }

  static TGRAPH_DEVICE void pool(const record& stage, const block_context auto& context, int result) {
    constexpr int at_once = 4;
    const step_row& row = context.row();
    const int items = uniform(stage.ends_block(row) ? lesser(stage.items, row.index + 1) : 0);
    const int own = lesser(result, stage.size - 1);
    block_mean mean;
    TGRAPH_ROLLED
    for (int first = 0; first < items; first += at_once) {
      const auto back = [&](int i) { return lesser(first + i, items - 1); };
      float biases[at_once];
      load_source sources[2 * at_once];
      TGRAPH_UNROLL
      for (int i = 0; i < 2 * at_once; ++i) {
        const int column = stage.column_of(back(i / 2), own) + i % 2 * stage.width;
        if (i % 2 == 0) biases[i / 2] = stage.bias_of(back(i / 2), column);
        sources[i] = {stage.find(row, context.token, back(i / 2), column), i % 2 == 0 || stage.has_scores(),
                      back(i / 2) > row.earlier || is_constant(stage, column)};
      }
      auto x = read<float, 2 * at_once>(context, [&](int i) { return sources[i]; });
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i)
        if (first + i < items) mean.add(x[2 * i + 1] + biases[i], x[2 * i]);
    }
    if (result < stage.size) context.write(stage.y, result, mean.result());
  }
};

/// A warp for each head. The last blocks go first, as they have the fewest rows of the stages around this one.
template <class... Step> struct body<ops::keep_rows<Step...>> {
  using record = detail::record<ops::keep_rows<Step...>>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.source.shape.rows, block_warps); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    const rows_view& rows = stage.rows;
    const int index = uniform(context.row().index);
    TGRAPH_ROLLED
    for (int head = (context.blocks - 1 - context.block) * block_warps + context.warp; head < stage.source.shape.rows;
         head += context.blocks * block_warps) {
      if (rows.ends_block(index)) {
        auto* to = reinterpret_cast<__half*>(rows.data + rows.offset(context.pages(), index / rows.ratio, head));
        read_head<widest_values>(stage.source, head, context, to);
        __threadfence();
        __syncwarp();
      }
      if (context.lane == 0) context.write(stage.receipt, head, 0.0F);
    }
  }
};

/// One warp waits until the rows can be read that its sequence keeps in this step, up to so many tokens `ahead` of the
/// context's. The others may read them after the next barrier.
template <int Count>
TGRAPH_DEVICE void await_rows(const input_view* receipts, int head, const warp_context auto& context, int ahead = 0) {
  if (!context.is_persistent()) return;
  read<float, Count>(context, [&](int i) {
    return source_in(receipts[i], context.token + ahead - context.lane, head,
                     context.lane <= context.row().earlier + ahead);
  });
  __threadfence();
}

/// Eight halves of a kept row.
TGRAPH_DEVICE uint4 load_halves(const byte* from) { return __ldcg(reinterpret_cast<const uint4*>(from)); }

/// Adds the products of 16 rows and 8 queries over 32 dimensions. Lane (g, t) has the halves from `8t` on of rows `g`
/// and `g + 8`, and of query `g`: any order of the dimensions will do, if both sides have it.
TGRAPH_DEVICE void add_products(float (&total)[4], uint4 early, uint4 late, uint4 query) {
  multiply_add(total, {early.x, late.x, early.y, late.y}, query.x, query.y);
  multiply_add(total, {early.z, late.z, early.w, late.w}, query.z, query.w);
}

}  // namespace tgraph::gpu::detail
