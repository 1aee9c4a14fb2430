#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/launcher.cuh>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, own_kernel>
struct body<Op> {
  static_assert(
      requires { &Op::launch; },
      "tgraph: on a GPU, an own_kernel op needs: static void launch(gpu::stream, int tokens, ...)");

  using record = detail::record<Op>;

  static void launch(const record& stage, const launcher& launch) {
    stage.pass_to([&](auto... views) { Op::launch(launch.stream, launch.tokens, views...); });
    check(cudaGetLastError(), "launching an op's own kernel");
  }
};

}  // namespace tgraph::gpu::detail
