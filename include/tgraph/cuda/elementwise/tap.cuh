#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/body.cuh>

namespace tgraph::gpu::detail {

template <> struct body<ops::tap> {
  using record = detail::record<ops::tap>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.size, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    for_each_element(context, stage.size, [&](int index) {
      const float x = read<float, 1>(
          context, [&](int /*only*/) { return source_in(stage.x, context.token, index, index < stage.size); })[0];
      if (index >= stage.size) return;
      context.write(stage.y, index, x);
      context.write(stage.copy, index, x);
    });
  }
};

}  // namespace tgraph::gpu::detail
