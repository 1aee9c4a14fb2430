#pragma once

#include <tgraph/cpu/attention/head_steps.hpp>
#include <tgraph/plan/stages/attention.hpp>

#include <cstdint>

namespace tgraph::cpu::detail {

/// On the CPU a tile is one row after another, as a file would hold them.
inline byte* cache_row(const cache_view& cache, const context& context, const step_row& row, int head, int index) {
  return cache.tile(context.pages_of(row), head, index) + index % tile_positions * (cache.tile_bytes / tile_positions);
}

TGRAPH_COMPILED_ONCE void write_cell(const cache_view& cache, const float* values, byte* to);
/// It may change the queries.
TGRAPH_COMPILED_ONCE void attend(const attention_core& core, const context& context, int token, range heads,
                                 float* queries);

/// Threads take whole tokens in turn, since later ones cost more, or else share each token's heads.
template <class... Step>
void share_queries(const head_source<Step...>& source, const context& context,
                   std::invocable<int, range, float*> auto visit) {
  const int count = source.shape.rows;
  const bool by_token = context.tokens >= 2 * context.threads.size();
  const range heads = by_token ? range{0, count} : context.share(count);
  auto* queries = reinterpret_cast<float*>(context.own_scratch);
  for (int token = by_token ? context.thread : 0; token < context.tokens;
       token += by_token ? context.threads.size() : 1) {
    read_heads(source, context, token, heads, queries);
    visit(token, heads, queries);
  }
}

template <class... Step> struct body<ops::store<Step...>> {
  using stage_type = parameters<ops::store<Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {0, stage.source.shape.size() * sizeof(float)};
  }

  static void run(const stage_type& stage, const context& context) {
    const auto [size, heads] = stage.source.shape;
    auto* values = reinterpret_cast<float*>(context.own_scratch);
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token) {
      read_heads(stage.source, context, token, {0, heads}, values);
      const step_row& row = context.rows[token];
      for (int head = 0; head < heads; ++head)
        write_cell(stage.cache, values + head * size, cache_row(stage.cache, context, row, head, row.index));
    }
  }
};

template <> struct body<ops::no_store> {
  static void run(const parameters<ops::no_store>& /*stage*/, const context& /*context*/) {}
};

template <class Cache, class Visible, class... Step> struct body<ops::attention_of<Cache, Visible, Step...>> {
  using stage_type = parameters<ops::attention_of<Cache, Visible, Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {0, stage.queries.shape.size() * sizeof(float)};
  }

  static void run(const stage_type& stage, const context& context) {
    share_queries(stage.queries, context,
                  [&](int token, range heads, float* queries) { attend(stage.core, context, token, heads, queries); });
  }
};

template <class Attention, class KeyStore, class ValueStore>
struct body<ops::self_attention<Attention, KeyStore, ValueStore>> {
  using stage_type = parameters<ops::self_attention<Attention, KeyStore, ValueStore>>;

  /// Keys and values have no more heads than queries.
  static scratch_size scratch(const stage_type& stage, int tokens) { return body<Attention>::scratch(stage, tokens); }

  static void run(const stage_type& stage, const context& context) {
    body<KeyStore>::run(stage.key, context);
    body<ValueStore>::run(stage.value, context);
    context.threads.sync();
    body<Attention>::run(stage, context);
  }
};

}  // namespace tgraph::cpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cpu/attention/attention.ipp>
#endif
