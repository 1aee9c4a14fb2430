#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/pool.hpp>

namespace tgraph::cpu::detail {

template <> struct body<ops::pool_text> {
  static void run(const parameters<ops::pool_text>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.size);
    for (int token = 0; token < context.tokens; ++token)
      for (int index = begin; index < end; ++index)
        stage.y.row(token)[index] = stage.result(context.rows[token], token, index);
  }
};

}  // namespace tgraph::cpu::detail
