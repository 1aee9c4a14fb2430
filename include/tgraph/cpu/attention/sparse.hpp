#pragma once

#include <tgraph/cpu/attention/attention.hpp>
#include <tgraph/cpu/attention/row_cache.hpp>
#include <tgraph/plan/stages/sparse_attention.hpp>

namespace tgraph::cpu::detail {

TGRAPH_COMPILED_ONCE float score_block(const indexer_core& core, const context& context, int token, int block,
                                       const float* queries);

/// `order` is room for a number for each block.
TGRAPH_COMPILED_ONCE void list_best(std::span<const float> scores, int* order, std::span<float> list);

TGRAPH_COMPILED_ONCE void attend_sparsely(const attention_core& core, const attended_rows& rows, const context& context,
                                          int token, int head, const float* query);

template <class... Step> struct body<ops::best_blocks<Step...>> {
  using stage_type = parameters<ops::best_blocks<Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {stage.core.keys.most_rows * (sizeof(float) + sizeof(int)), stage.queries.shape.size() * sizeof(float)};
  }

  static void run(const stage_type& stage, const context& context) {
    const indexer_core& core = stage.core;
    auto* queries = reinterpret_cast<float*>(context.own_scratch);
    auto* scores = reinterpret_cast<float*>(context.shared_scratch);
    for (int token = 0; token < context.tokens; ++token) {
      const int blocks = core.keys.count(context.rows[token].index);
      if (blocks > core.count) {
        read_heads(stage.queries, context, token, {0, core.heads}, queries);
        const auto [begin, end] = context.share(blocks);
        for (int block = begin; block < end; ++block) scores[block] = score_block(core, context, token, block, queries);
        context.threads.sync();
      }
      if (context.thread == 0)
        list_best({scores, scores + blocks}, reinterpret_cast<int*>(scores + core.keys.most_rows),
                  {core.y.row(token), core.y.row(token) + core.count});
      if (blocks > core.count) context.threads.sync();
    }
  }
};

template <class... Step> struct body<ops::sparse_attention<Step...>> {
  using stage_type = parameters<ops::sparse_attention<Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {0, stage.queries.shape.size() * sizeof(float)};
  }

  static void run(const stage_type& stage, const context& context) {
    share_queries(stage.queries, context, [&](int token, range heads, const float* query) {
      for (int head = heads.begin; head < heads.end; ++head, query += stage.queries.shape.columns)
        attend_sparsely(stage.core, stage.rows, context, token, head, query);
    });
  }
};

}  // namespace tgraph::cpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cpu/attention/sparse.ipp>
#endif
