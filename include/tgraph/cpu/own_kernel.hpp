#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/own_kernel.hpp>

namespace tgraph::cpu::detail {

template <operation Op>
  requires std::derived_from<Op, own_kernel>
struct body<Op> {
  static_assert(requires { &Op::run; }, "tgraph: on the CPU, an own_kernel op needs: static void run(int tokens, ...)");

  static void run(const parameters<Op>& stage, const context& context) try {
    if (context.thread == 0) stage.pass_to([&](auto... views) { Op::run(context.tokens, views...); });
  } catch (...) {
    *context.failure = std::current_exception();
  }
};

}  // namespace tgraph::cpu::detail
