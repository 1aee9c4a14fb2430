#pragma once

#include <tgraph/cpu/attention/kernels.hpp>
#include <tgraph/cpu/attention/sparse.hpp>
#include <tgraph/ops/running_softmax.hpp>

#include <algorithm>
#include <numeric>

namespace tgraph::cpu::detail {

TGRAPH_COMPILED_ONCE float score_block(const indexer_core& core, const context& context, int token, int block,
                                       const float* queries) {
  const int size = core.keys.head_size;
  const tile_kernels kernels = tile_kernels_for<formats::f16>(size, size);
  const byte* key = core.keys.data + core.keys.offset(context.pages_of(context.rows[token]), block);
  float score = 0;
  for (int head = 0; head < core.heads; ++head) {
    tile_scores product;
    kernels.score({key, 0, 1, size}, 1, queries + head * size, &product);
    score += *core.weights.at(token, head) * fmaxf(product[0], 0);
  }
  return fmaxf(score, -INFINITY);  // NaN counts as least.
}

TGRAPH_COMPILED_ONCE void list_best(std::span<const float> scores, int* order, std::span<float> list) {
  const std::size_t count = lesser(scores.size(), list.size());
  std::iota(order, order + scores.size(), 0);
  std::nth_element(order, order + count, order + scores.size(),
                   [&](int a, int b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
  for (std::size_t i = 0; i < list.size(); ++i) list[i] = i < count ? static_cast<float>(order[i]) : -1;
}

TGRAPH_COMPILED_ONCE void attend_sparsely(const attention_core& core, const attended_rows& rows, const context& context,
                                          int token, int head, const float* query) {
  const tile_kernels kernels = tile_kernels_for<formats::f16>(core.value_size, core.value_size);
  const step_row& row = context.rows[token];
  const attended_rows::counts seen = rows.count(row);
  const int size = core.value_size;
  const float scale = core.scale_for(row);

  float sum[widest_values] = {};
  running_softmax<> running{*core.sinks.at(token, head), 1};
  for (int number = 0; number < seen.all; ++number) {
    const float listed = rows.is_listed && number >= seen.recent ? *rows.list.at(token, rows.item_of(seen, number)) : 0;
    const auto [key, value] = rows.find(row, context.pages_of(row), seen, number, listed, head / core.group);
    tile_scores one;
    kernels.score({key, 0, 1, size}, 1, query, &one);
    float score = scale * one[0];
    if (core.softcap != 0) score = core.softcap * tanhf(score / core.softcap);
    if (score > running.top) {
      const float rescale = running.raise(score);
      for (int i = 0; i < size; ++i) sum[i] *= rescale;
    }
    one[0] = running.absorb(score);
    kernels.mix({value, 0, 1, size}, 1, &one, sum);
  }
  for (int i = 0; i < size; ++i) core.y.row(token)[head * size + i] = sum[i] / running.total;
}

}  // namespace tgraph::cpu::detail
