#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/stages/rowwise.hpp>

namespace tgraph::cpu::detail {

template <operation Op>
  requires std::derived_from<Op, makes_rows>
struct body<Op> {
  static void run(const parameters<Op>& stage, const context& context) {
    for (int token = 0; token < context.tokens; ++token)
      for (int row = (context.thread + token) % context.team.size(); row < stage.result.rows;
           row += context.team.size())
        stage.compute(
            single_thread{}, token, row, [](const input_view& /*view*/, const float* from) { return *from; },
            [&](int index, float value) { stage.y.row(token)[index] = value; });
  }
};

}  // namespace tgraph::cpu::detail
