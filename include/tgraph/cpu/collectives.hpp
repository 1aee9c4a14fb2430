#pragma once

#include <tgraph/backend/communicator.hpp>
#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/collectives.hpp>

namespace tgraph::cpu::detail {

template <operation Op>
  requires std::derived_from<Op, joins_ranks>
struct body<Op> {
  static void run(const parameters<Op>& stage, const context& context) {
    constexpr bool gathers = std::same_as<Op, ops::all_gather>;
    if (context.thread != 0 || *context.failure) return;
    for (int token = 0; gathers && token < context.tokens; ++token)
      for (int i = 0; i < stage.own.whole; ++i) stage.y.row(token)[i] = stage.term(token, i);
    try {
      stage.peers->all_reduce(gathers ? stage.y.data : stage.x.data, stage.y.data,
                              static_cast<std::size_t>(context.tokens) * stage.y.token_stride, nullptr);
    } catch (...) {
      *context.failure = std::current_exception();
    }
  }
};

}  // namespace tgraph::cpu::detail
