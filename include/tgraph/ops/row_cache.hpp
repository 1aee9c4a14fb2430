#pragma once

#include <tgraph/ops/attention.hpp>
#include <tgraph/ops/recurrent.hpp>

// Caches whose rows can be read one by one, and that may have one row for several tokens.
namespace tgraph {

inline constexpr int longest_block = 1024;

namespace ops {

/// For the token that ends a block of `length`, the block's `values`, weighed column by column. Others get zeros.
///
///     y[c] = sum(softmax(scores[t][c] + bias[t % length][c]) * values[t][c])
///
/// If blocks overlap, the result is half as wide, and pools the first halves of the block before with the second halves
/// of this one.
struct pool_block : op, detail::updates_state {
  static constexpr const char* name = "pool_block";
  using signature = tensor(tensor values, tensor scores, tensor bias, number length, number overlaps, state history);
  static constexpr std::array operand_names{"values", "scores", "bias", "length", "overlaps", "history"};

  static shape result(const operand& values, const operand& scores, const operand& bias, const operand& length,
                      const operand& overlaps, const operand& /*history*/) {
    const int width = values.shape.size();
    const shape whole{width, length.whole_number(1, longest_block)};
    const int halves = 1 + overlaps.whole_number(0, 1);
    require(width % halves == 0, values.name, " has ", width, " values, which do not make two halves");
    require(scores.shape == values.shape || is_one_number(scores), scores.name, " has ", scores.shape.size(),
            " values, but ", values.name, " has ", width);
    require(is_one_number(bias) || (bias.is_constant && bias.shape == whole), bias.name, " should be ", whole.rows,
            " rows of ", width, " learned values");
    return {width / halves};
  }

  /// With this much to spare, a short step writes no slot that it also reads.
  static detail::state_size keeps(const operand& values, const operand& scores, const operand& /*bias*/,
                                  const operand& length, const operand& overlaps, const operand& /*history*/) {
    const int earlier = static_cast<int>(length.number * (1 + overlaps.number)) - 1;
    return {values.shape.size() * (is_one_number(scores) ? 1 : 2), earlier + most_snapshots, earlier};
  }

 private:
  static bool is_one_number(const operand& x) { return x.is_constant && x.shape.size() == 1; }
};

struct any_row_keeper : op, detail::updates_state {
  static constexpr split shard(const splits& operands) { return whole_rows_split(operands); }
};

/// One into which nothing has been fused.
struct bare_row_keeper : any_row_keeper {};

/// Keeps the heads of every token that ends a block of `ratio`, as halves, after the steps that rules have fused into
/// it. Its result is a receipt for each head: whoever has that can read the row, even within a persistent kernel.
template <std::derived_from<head_step>... Step>
struct keep_rows : std::conditional_t<sizeof...(Step) == 0, bare_row_keeper, any_row_keeper> {
  static constexpr const char* name = "keep_rows";
  static constexpr int ratio_operand = 1;
  using signature = tensor(tensor x, number ratio, cache to);
  static constexpr std::array operand_names{"x", "ratio", "cache"};

  static std::array<shape, 2> result(const operand& x, const operand& ratio, const operand& to) {
    require(x.shape.columns <= widest_values && x.shape.columns % 32 == 0, "rows of ", x.shape.columns,
            " values are not supported: the size must be a multiple of 32, up to ", widest_values);
    require(to.shape.rows == 0 || (to.shape == x.shape && to.number == ratio.number), to.name,
            " already holds rows of another kind");
    ratio.whole_number(1, longest_block);
    return {shape{1, x.shape.rows}, x.shape};
  }
};

}  // namespace ops

template <class... Step> struct detail::interface_for<ops::keep_rows<Step...>> {
  static constexpr op_interface value = interface_after_steps<ops::keep_rows<>, Step...>();
};

/// What is left out counts as 0, so that the pool is a plain mean.
struct pool_options {
  tensor scores{};
  vector bias{};      ///< A row for each place in a block.
  number overlaps{};  ///< 1 or 0.
};

constexpr tensor pool_block(tensor_operand values, operand_must_be<kinds::number> length, state history,
                            const pool_options& options = {}) {
  builder& graph = *values.graph;
  return function<ops::pool_block>{}(values, detail::or_constant(graph, options.scores, 0),
                                     detail::or_constant(graph, options.bias, 0), length,
                                     detail::or_zero(graph, options.overlaps), history);
}

/// A cache that has this token's row, for `best_blocks` and `sparse_attention`.
struct kept_rows {
  tgraph::cache cache{};
  tensor receipt{};
};

/// A row for each token, or for each whole block of `ratio` tokens.
constexpr kept_rows keep_rows(cache to, tensor_operand x, number ratio = {}) {
  return {to, function<ops::keep_rows<>>{}(x, ratio.graph != nullptr ? ratio : x.graph->literal(1), to)};
}

}  // namespace tgraph
