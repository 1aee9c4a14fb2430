#pragma once

#include <tgraph/cpu/matmul/projection.hpp>
#include <tgraph/plan/stages/head_matmul.hpp>

namespace tgraph::cpu::detail {

template <> struct body<ops::head_matmul> {
  using stage_type = parameters<ops::head_matmul>;
  static constexpr int rows_at_once = prepared_input::rows_at_once;

  static scratch_size scratch(const stage_type& stage, int tokens) {
    const int columns = stage.weights.columns;
    return {prepared_input::bytes_each(columns) * tokens * stage.shape.rows, sizeof(float) * rows_at_once * tokens};
  }

  static void run(const stage_type& stage, const context& context) {
    const projection_input input{stage.x, nullptr, 0, stage.weights.columns};
    const auto input_of = [&](int head) {
      return prepared_input(input, context, head * context.tokens, context.tokens);
    };
    const range heads = context.share(stage.shape.rows * context.tokens);
    for (int index = heads.begin; index < heads.end; ++index) {
      const int head = index / context.tokens;
      const int token = index % context.tokens;
      input_of(head).prepare_row(input, token, token, head * stage.shape.columns);
      for (int i = 0; i < stage.copied; ++i)
        stage.y.row(token)[head * stage.result_size + stage.rows + i] =
            *stage.x.at(token, head * stage.shape.columns + input.columns + i);
    }
    context.threads.sync();

    auto* products = reinterpret_cast<float*>(context.own_scratch);
    const range mine = context.share(stage.weights.rows);
    for (int first = mine.begin, end = 0; first < mine.end; first = end) {
      const int head = first / stage.rows;
      end = lesser(lesser(first + rows_at_once, mine.end), (head + 1) * stage.rows);
      input_of(head).multiply(stage.weights, {first, end}, products);
      for (int token = 0; token < context.tokens; ++token)
        for (int row = first; row < end; ++row)
          stage.y.row(token)[row + head * stage.copied] = products[token * rows_at_once + row - first];
    }
  }
};

}  // namespace tgraph::cpu::detail
