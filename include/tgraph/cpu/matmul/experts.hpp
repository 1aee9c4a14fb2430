#pragma once

#include <tgraph/cpu/matmul/projection.hpp>
#include <tgraph/cpu/matmul/route.hpp>
#include <tgraph/plan/stages/experts.hpp>

#include <cmath>

namespace tgraph::cpu::detail {

/// A step's choices, sorted by expert. A choice goes by the number `token * used + rank`.
struct sorted_choices {
  int starts[most_experts + 1] = {};
  int* order;

  sorted_choices(const expert_choice& choice, int tokens, int* memory) : order(memory) {
    const auto expert_of = [&](int pair) {
      return choice.expert_for(*choice.chosen.at(pair / choice.used, pair % choice.used));
    };
    for (int pair = 0; pair < tokens * choice.used; ++pair) ++starts[expert_of(pair)];
    for (int expert = 1; expert <= choice.experts; ++expert) starts[expert] += starts[expert - 1];
    for (int pair = tokens * choice.used; pair-- > 0;) order[--starts[expert_of(pair)]] = pair;
  }
};

/// Each expert multiplies all its inputs at once. A thread has the same rows of every expert, so it can sum them alone.
template <operation Op>
  requires std::derived_from<Op, ops::expert_projection>
struct body<Op> {
  using dense = body<typename Op::dense>;

  static scratch_size scratch(const parameters<Op>& stage, int tokens) {
    scratch_size needed = dense::scratch(stage.dense, tokens * stage.choice.used);
    needed.each_thread += sizeof(int) * tokens * stage.choice.used;
    return needed;
  }

  static void run(const parameters<Op>& stage, const context& context) {
    const expert_choice& choice = stage.choice;
    if constexpr (Op::routes) {
      body<ops::route>::run(choice.router, context);
      context.threads.sync();
    }
    const std::size_t taken = dense::scratch(stage.dense, context.tokens * choice.used).each_thread;
    const sorted_choices sorted(choice, context.tokens, reinterpret_cast<int*>(context.own_scratch + taken));
    prepare_inputs(stage, context, sorted);
    const range mine = context.share(stage.dense.rows_of(0));
    const auto for_each_sum = [&](auto change) {
      for (int token = 0; token < context.tokens && Op::is_summed; ++token)
        for (int row = mine.begin; row < mine.end; ++row) change(stage.dense.outputs[0].row(token)[row], token, row);
    };
    for_each_sum([](float& sum, int /*token*/, int /*row*/) { sum = 0; });
    for (int expert = 0; expert < choice.experts; ++expert)
      for (int first = mine.begin; first < mine.end && sorted.starts[expert] < sorted.starts[expert + 1];
           first += dense::rows_at_once)
        multiply_rows(stage, context, sorted, expert, {first, lesser(first + dense::rows_at_once, mine.end)});
    for_each_sum([&](float& sum, int token, int row) { sum = dense::finish(stage.dense, 0, token, row, &sum, 0); });
  }

 private:
  static prepared_input input_of(const parameters<Op>& stage, const context& context, const sorted_choices& sorted,
                                 int expert) {
    return {stage.dense.input, context, sorted.starts[expert], sorted.starts[expert + 1] - sorted.starts[expert]};
  }

  static void prepare_inputs(const parameters<Op>& stage, const context& context, const sorted_choices& sorted) {
    const expert_choice& choice = stage.choice;
    const auto [begin, end] = context.share(context.tokens * choice.used);
    for (int index = begin, expert = 0; index < end; ++index) {
      while (index >= sorted.starts[expert + 1]) ++expert;
      const int pair = sorted.order[index];
      input_of(stage, context, sorted, expert)
          .prepare_row(stage.dense.input, index - sorted.starts[expert], pair / choice.used,
                       pair % choice.used * choice.input_stride);
    }
    context.threads.sync();
  }

  static void multiply_rows(const parameters<Op>& stage, const context& context, const sorted_choices& sorted,
                            int expert, range rows) {
    const int count = sorted.starts[expert + 1] - sorted.starts[expert];
    const int each_matrix = dense::rows_at_once * count;
    auto* products = reinterpret_cast<float*>(context.own_scratch);
    for (int i = 0; i < dense::branches::matrices; ++i) {
      matrix_view weights = stage.dense.matrices[i];
      weights.data += (weights.first_row + expert * weights.expert_stride) * row_bytes(weights);
      if (weights.bias != nullptr) weights.bias += expert * weights.rows;
      input_of(stage, context, sorted, expert).multiply(weights, rows, products + i * each_matrix);
    }
    for (int i = 0; i < count; ++i) {
      const int pair = sorted.order[sorted.starts[expert] + i];
      const int token = pair / stage.choice.used;
      const int rank = pair % stage.choice.used;
      float* y = stage.dense.outputs[0].row(token);
      for (int row = rows.begin; row < rows.end; ++row) {
        const float* product = products + i * dense::rows_at_once + row - rows.begin;
        if constexpr (Op::is_summed) {
          y[row] += *stage.choice.weights.at(token, rank) * *product;
        } else {
          y[rank * stage.dense.rows_of(0) + row] = dense::finish(stage.dense, 0, token, row, product, each_matrix);
        }
      }
    }
  }
};

}  // namespace tgraph::cpu::detail
