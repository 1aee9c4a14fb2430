#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/low_rank.hpp>

namespace tgraph::cpu::detail {

template <> struct body<ops::low_rank_update> {
  static void run(const parameters<ops::low_rank_update>& stage, const context& context) {
    const auto [begin, end] = context.share(stage.columns);
    for (int token = 0; token < context.tokens; ++token) {
      float* y = stage.y.row(token);
      for (int i = begin; i < end; ++i) y[i] = 0;
      for (int rank = 0; rank < stage.ranks; ++rank) {
        const float scale = stage.scale_of(context.pages_of(context.rows[token]), rank);
        if (scale == 0) continue;
        const float weight = scale * stage.x.row(token)[rank];
        const float* row = stage.row(rank);
        for (int i = begin; i < end; ++i) y[i] += weight * row[i];
      }
    }
  }
};

}  // namespace tgraph::cpu::detail
