#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/rowwise.hpp>

namespace tgraph::cpu::detail {

// Not lambdas, since nvcc would not let code that is shared with the GPU call those.
struct plain_load {
  TGRAPH_HOST_DEVICE float operator()(const input_view& /*view*/, const float* from) const { return *from; }
};
struct plain_store {
  float* to;
  TGRAPH_HOST_DEVICE void operator()(int index, float value) const { to[index] = value; }
};

template <operation Op>
  requires std::derived_from<Op, makes_rows>
struct body<Op> {
  static void run(const parameters<Op>& stage, const context& context) {
    for (int token = 0; token < context.tokens; ++token)
      for (int row = (context.thread + token) % context.threads.size(); row < stage.result.rows;
           row += context.threads.size())
        stage.compute(single_thread{}, token, row, plain_load{}, plain_store{stage.y.row(token)});
  }
};

}  // namespace tgraph::cpu::detail
