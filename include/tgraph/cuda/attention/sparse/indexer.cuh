#pragma once

#include <tgraph/cuda/attention/sparse/row_cache.cuh>
#include <tgraph/cuda/attention/sparse/selection.cuh>

namespace tgraph::gpu::detail {

/// A token's blocks share the keys by tiles, and the last to finish lists the best. Steps of any length run it in the
/// step kernel.
template <class... Step> struct body<ops::best_blocks<Step...>> {
  using record = detail::record<ops::best_blocks<Step...>>;

  static void launch(const record& stage, const launcher& launch) {
    const int blocks =
        greater(1, lesser(blocks_for(stage.core.keys.most_rows), launch.gpu.multiprocessors / launch.tokens));
    launch.in_step_kernel(blocks * launch.tokens, blocks);
  }

  static TGRAPH_DEVICE void run(const record& stage, consumer& context) {
    const indexer_core& core = stage.core;
    const int rows = uniform(core.keys.count(context.row().index));
    if (rows <= core.count)
      return for_each_element(context, core.count, [&](int index) {
        if (index < core.count) context.write(core.y, index, index < rows ? static_cast<float>(index) : -1.0F);
      });

    const int blocks = lesser(context.blocks, blocks_for(rows));
    if (context.block >= blocks) return;
    read_queries(stage, context);
    context.sync();
    context.mark();
    float* scores = stage.scores + std::size_t{1} * context.token * stage.scores_stride;
    TGRAPH_ROLLED
    for (int first = tile_positions * (context.warp * blocks + context.block); first < rows;
         first += tile_positions * block_warps * blocks)
      score_tile(core, context, first, rows, scores);
    context.sync();

    const bool is_last = blocks == 1 || uniform(context.is_last_block(context.token, blocks)) != 0;
    context.sync();
    context.forget();
    if (is_last) best_scores(context, scores, rows).list(core.count, core.y);
  }

 private:
  static constexpr int most_size = ops::any_indexer::most_size;

  /// Tensor cores are slower than memory here, so few warps of each have work until all blocks do.
  static TGRAPH_HOST_DEVICE int blocks_for(int rows) { return divide_up(rows, 4 * tile_positions); }

  static TGRAPH_DEVICE void read_queries(const record& stage, consumer& context) {
    constexpr int each = ops::any_indexer::most_heads / block_warps;
    const indexer_core& core = stage.core;
    const int stride = query_stride(core.keys.head_size);
    if (context.warp == block_warps - 1) await_rows<1>(&core.receipt, 0, context);
    if (const int head = 32 * context.warp + context.lane; 32 * context.warp < core.heads)
      at<float>(context.shared, 4 * head) = read<float, 1>(
          context, [&](int /*only*/) { return source_in(core.weights, context.token, head, head < core.heads); })[0];
    if (const int first = each * context.warp; first < core.heads)
      read_head<most_size, each>(stage.queries, first, context,
                                 &at<__half>(context.shared, record::queries_offset + first * stride), 1, 0,
                                 lesser(each, core.heads - first), stride / 2);
  }

  /// Queries that do not exist may be anything, but relu makes a NaN 0, and their weights are zeros.
  static TGRAPH_DEVICE void score_tile(const indexer_core& core, const consumer& context, int first, int rows,
                                       float* scores) {
    const int g = context.lane >> 2;
    const int t = context.lane & 3;
    const int size = core.keys.head_size;
    uint4 keys[2][most_size / 32];
    TGRAPH_UNROLL
    for (int late = 0; late < 2; ++late) {
      const byte* row =
          core.keys.data + core.keys.offset(context.pages(), lesser(first + 8 * late + g, rows - 1)) + 16 * t;
      TGRAPH_UNROLL
      for (int part = 0; part < most_size / 32; ++part)
        keys[late][part] = load_halves(row + lesser(64 * part, 2 * size - 64));
    }

    float2 totals{};
    TGRAPH_ROLLED
    for (int head = 0; head < core.heads; head += 8) {
      const byte* query = context.shared + record::queries_offset + (head + g) * query_stride(size) + 16 * t;
      float products[4] = {};
      TGRAPH_UNROLL
      for (int part = 0; part < most_size / 32; ++part)
        if (32 * part < size) add_products(products, keys[0][part], keys[1][part], at<uint4>(query, 64 * part));
      const float2 weights = at<float2>(context.shared, 4 * (head + 2 * t));
      const auto relu = [&](int i) { return fminf(fmaxf(products[i], 0), 3e38F); };
      totals.x += weights.x * relu(0) + weights.y * relu(1);
      totals.y += weights.x * relu(2) + weights.y * relu(3);
    }
    const float total = warp_sum<2, 2>(fold(totals.x, totals.y, 1));
    if (t < 2) store_to_l2(scores + first + 8 * t + g, total);
  }
};

}  // namespace tgraph::gpu::detail
