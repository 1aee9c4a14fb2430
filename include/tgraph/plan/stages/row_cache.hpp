#pragma once

#include <tgraph/ops/row_cache.hpp>
#include <tgraph/ops/running_softmax.hpp>
#include <tgraph/plan/stages/head_steps.hpp>

namespace tgraph::detail {

template <> struct parameters<ops::pool_block> {
  input_view values;
  input_view scores;
  input_view bias;
  state_view history;  ///< A token's values, and then its scores if they differ.
  output_view y;
  int width;
  int size;
  int length;
  int items;  ///< The tokens that a result pools.

  explicit parameters(const stage_operands& operands)
      : values(operands.input("values")),
        scores(operands.input("scores", operands["values"].shape)),
        bias(operands.input("bias", {operands["values"].shape.size(), operands.number<int>("length")})),
        history(operands.state("history")),
        y(operands.output()),
        width(operands["values"].shape.size()),
        size(operands.result().shape.size()),
        length(operands.number<int>("length")),
        items(length * (width / size)) {}

  TGRAPH_HOST_DEVICE bool has_scores() const { return history.size > width; }
  TGRAPH_HOST_DEVICE bool ends_block(const step_row& row) const { return (row.index + 1) % length == 0; }

  /// Which column of the token `back` before the block's last goes into a result.
  TGRAPH_HOST_DEVICE int column_of(int back, int result) const {
    return back < length ? width - size + result : result;
  }

  TGRAPH_HOST_DEVICE float bias_of(int back, int column) const {
    return *bias.at(0, ((back < length ? length : 2 * length) - 1 - back) * width + column);
  }

  /// `column` is as in the history.
  TGRAPH_HOST_DEVICE const float* in_step(int token, int column) const {
    return column < width ? values.at(token, column) : scores.at(token, column - width);
  }

  TGRAPH_HOST_DEVICE const float* find(const step_row& row, int token, int back, int column) const {
    return back <= row.earlier ? in_step(token - back, column) : history.after(row.sequence, row.index - back) + column;
  }
};

/// A running weighted mean.
struct block_mean {
  running_softmax<> weights;
  float sum = 0;

  TGRAPH_HOST_DEVICE void add(float score, float value) {
    sum *= weights.raise(score);
    sum += weights.absorb(score) * value;
  }

  TGRAPH_HOST_DEVICE float result() const { return weights.total == 0 ? 0 : sum / weights.total; }
};

template <class... Step> struct parameters<ops::keep_rows<Step...>> {
  head_source<Step...> source;
  rows_view rows;
  output_view receipt;

  explicit parameters(const stage_operands& operands)
      : source(operands, "x"), rows(operands.rows("cache")), receipt(operands.output()) {}
};

}  // namespace tgraph::detail
