#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/tap.hpp>

namespace tgraph::cpu::detail {

template <> struct body<ops::tap> {
  static void run(const parameters<ops::tap>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.size);
    for (int token = 0; token < context.tokens; ++token)
      for (int index = begin; index < end; ++index)
        stage.y.row(token)[index] = stage.copy.row(token)[index] = *stage.x.at(token, index);
  }
};

}  // namespace tgraph::cpu::detail
