#pragma once

#include <tgraph/cpu/attention/head_steps.hpp>
#include <tgraph/formats/half.hpp>
#include <tgraph/plan/stages/row_cache.hpp>

#include <algorithm>

namespace tgraph::cpu::detail {

template <> struct body<ops::pool_block> {
  static void run(const parameters<ops::pool_block>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.size);
    for (int token = 0; token < context.tokens; ++token) {
      const step_row& row = context.rows[token];
      const int items = stage.ends_block(row) ? lesser(stage.items, row.index + 1) : 0;
      for (int result = begin; result < end; ++result) {
        block_mean mean;
        for (int back = 0; back < items; ++back) {
          const int column = stage.column_of(back, result);
          const float score = stage.has_scores() ? *stage.find(row, token, back, stage.width + column) : 0;
          mean.add(score + stage.bias_of(back, column), *stage.find(row, token, back, column));
        }
        stage.y.row(token)[result] = mean.result();
        for (int column = result; column < stage.history.size; column += stage.size)
          stage.history.after(row.sequence, row.index)[column] = *stage.in_step(token, column);
      }
    }
  }
};

template <class... Step> struct body<ops::keep_rows<Step...>> {
  using stage_type = parameters<ops::keep_rows<Step...>>;

  static scratch_size scratch(const stage_type& stage, int /*tokens*/) {
    return {0, stage.source.shape.size() * sizeof(float)};
  }

  static void run(const stage_type& stage, const context& context) {
    const rows_view& rows = stage.rows;
    const int heads = stage.source.shape.rows;
    auto* values = reinterpret_cast<float*>(context.own_scratch);
    const auto [begin, end] = context.share(context.tokens);
    for (int token = begin; token < end; ++token) {
      const step_row& row = context.rows[token];
      std::fill_n(stage.receipt.row(token), heads, 0.0F);
      if (!rows.ends_block(row.index)) continue;
      read_heads(stage.source, context, token, {0, heads}, values);
      auto* to =
          reinterpret_cast<std::uint16_t*>(rows.data + rows.offset(context.pages_of(row), row.index / rows.ratio));
      for (int i = 0; i < stage.source.shape.size(); ++i) to[i] = narrow_to_half(clamp_to_half(values[i]));
    }
  }
};

}  // namespace tgraph::cpu::detail
