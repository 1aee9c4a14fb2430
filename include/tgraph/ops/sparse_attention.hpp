#pragma once

#include <tgraph/ops/row_cache.hpp>
#include <tgraph/ops/rowwise.hpp>

namespace tgraph {

namespace ops {

struct any_indexer : op {
  static constexpr int most_heads = 64;
  static constexpr int most_size = 128;
};

/// One into which nothing has been fused.
struct bare_indexer : any_indexer {};

/// The numbers of the `count` rows of a cache that score best, in no particular order, and then -1 if there are fewer.
/// Ties go to the earlier row.
///
///     score[b] = sum over heads of weights[head] * relu(queries[head] . keys[b])
template <std::derived_from<head_step>... Step>
struct best_blocks : std::conditional_t<sizeof...(Step) == 0, bare_indexer, any_indexer> {
  static constexpr const char* name = "best_blocks";
  using signature = tensor(tensor queries, tensor weights, cache keys, tensor receipt, number count);
  static constexpr std::array operand_names{"queries", "weights", "keys", "receipt", "count"};

  static shape result(const operand& queries, const operand& weights, const operand& keys, const operand& /*receipt*/,
                      const operand& count) {
    const auto [size, heads] = queries.shape;
    require(size <= any_indexer::most_size && heads <= any_indexer::most_heads, "an indexer has at most ",
            any_indexer::most_heads, " heads of ", any_indexer::most_size, ", not ", heads, " of ", size);
    require(keys.number > 0 && keys.shape == shape{size}, keys.name, " should have one kept row of ", size,
            " values for each block");
    require(weights.shape == shape{heads} || (weights.is_constant && weights.shape == shape{}), weights.name, " has ",
            weights.shape.size(), " values, but there are ", heads, " heads");
    return {count.whole_number(1, 1 << 16)};
  }
};

/// What a sparse attention sees besides the recent rows: nothing, the step's later tokens, some blocks or all of them.
enum class block_reach { none, later_tokens, listed, all };

struct any_sparse_attention : op {
  static constexpr split shard(const splits& operands) { return any_attention::shard(operands); }
};

/// One into which nothing has been fused.
struct bare_sparse_attention : any_sparse_attention {};

/// One softmax, as `attention_of` has it, over a token's recent rows and the rows of some whole blocks. It reads no
/// others. The recent ones are those in the window, or without one those of the unfinished block.
template <std::derived_from<head_step>... Step>
struct sparse_attention : std::conditional_t<sizeof...(Step) == 0, bare_sparse_attention, any_sparse_attention> {
  static constexpr const char* name = "sparse_attention";
  static constexpr int window_operand = 13;
  using signature = tensor(tensor queries, cache keys, cache values, cache block_keys, cache block_values, tensor,
                           tensor, tensor, tensor, tensor list, number reach, number length, number scale,
                           number window, number softcap, number temperature, number temperature_span, tensor sinks);
  static constexpr std::array operand_names{
      "queries",          "keys", "values", "block_keys", "block_values", "receipt", "receipt", "receipt",
      "receipt",          "list", "reach",  "length",     "scale",        "window",  "softcap", "temperature",
      "temperature_span", "sinks"};

  static shape result(const operand& queries, const operand& keys, const operand& values, const operand& block_keys,
                      const operand& block_values, const operand&, const operand&, const operand&, const operand&,
                      const operand& /*list*/, const operand& reach, const operand& length, const operand& /*scale*/,
                      const operand& window, const operand& /*softcap*/, const operand& temperature,
                      const operand& temperature_span, const operand& sinks) {
    any_attention::check_operands(queries, keys, values, window, temperature, temperature_span, sinks);
    for (const operand* each : {&values, &block_keys, &block_values})
      require(each->shape == keys.shape, each->name, " and ", keys.name, " have heads of different shapes");
    require(keys.number == 1 && values.number == 1, keys.name, " and ", values.name,
            " should have a kept row for each token");
    const int tokens = length.whole_number(1, longest_block);
    require(block_keys.number > 0 && block_keys.number == block_values.number &&
                tokens % static_cast<int>(block_keys.number) == 0,
            "blocks of ", tokens, " tokens are not whole rows of ", block_keys.name, " and ", block_values.name);
    require(window.number > 0 || reach.number >= static_cast<int>(block_reach::listed),
            "sparse attention needs a window, or blocks");
    return queries.shape;
  }

  /// Whether it reads this operand further back than the window.
  static bool reads_whole(int place, const operand* const* operands) {
    constexpr int reach = 10;
    return place > 2 && operands[reach]->number >= static_cast<int>(block_reach::listed);
  }
};

}  // namespace ops

template <class... Step> struct detail::interface_for<ops::best_blocks<Step...>> {
  static constexpr op_interface value = interface_after_steps<ops::best_blocks<>, Step...>();
};

template <class... Step> struct detail::interface_for<ops::sparse_attention<Step...>> {
  static constexpr op_interface value = interface_after_steps<ops::sparse_attention<>, Step...>();
};

/// Without weights, all heads count alike.
constexpr tensor best_blocks(tensor_operand queries, const kept_rows& keys, operand_must_be<kinds::number> count,
                             tensor weights = {}) {
  return function<ops::best_blocks<>>{}(queries, detail::or_constant(*queries.graph, weights, 1), keys.cache,
                                        keys.receipt, count);
}

/// They may be the same rows.
struct keys_and_values {
  kept_rows keys{};
  kept_rows values{};
};

/// The blocks that a token attends to, of those that have ended.
struct attended_blocks {
  keys_and_values rows{};    ///< Left out: there are none.
  number length{};           ///< In tokens.
  tensor list{};             ///< As `best_blocks` gives it. Left out: all.
  bool looks_ahead = false;  ///< In place of any: the later tokens of its sequence in this step.
};

constexpr tensor sparse_attention(tensor_operand queries, const keys_and_values& recent, const attended_blocks& blocks,
                                  const attention_options& options = {}) {
  using enum ops::block_reach;
  builder& graph = *queries.graph;
  const bool has_blocks = blocks.length.graph != nullptr;
  const ops::block_reach reach = !has_blocks                    ? (blocks.looks_ahead ? later_tokens : none)
                                 : blocks.list.graph != nullptr ? listed
                                                                : all;
  const keys_and_values& far = has_blocks ? blocks.rows : recent;
  return detail::emit_attention<ops::sparse_attention<>>(
      options, queries, recent.keys.cache, recent.values.cache, far.keys.cache, far.values.cache, recent.keys.receipt,
      recent.values.receipt, far.keys.receipt, far.values.receipt, detail::or_constant(graph, blocks.list, 0),
      graph.literal(static_cast<int>(reach)), has_blocks ? blocks.length : graph.literal(1));
}

}  // namespace tgraph
