#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/body.cuh>

namespace tgraph::gpu::detail {

template <> struct body<ops::pool_text> {
  using record = detail::record<ops::pool_text>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.size, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    for_each_element(context, stage.size, [&](int index) {
      if (index < stage.size) context.write(stage.y, index, stage.result(context.row(), context.token, index));
    });
  }
};

}  // namespace tgraph::gpu::detail
