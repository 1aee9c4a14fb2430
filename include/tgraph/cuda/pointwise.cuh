#pragma once

#include <tgraph/cuda/body.cuh>
#include <tgraph/stages/pointwise.hpp>

namespace tgraph::gpu::detail {

template <operation Op>
  requires std::derived_from<Op, pointwise>
struct body<Op> {
  using record = plain_record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.size, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, auto& context) {
    for_each_element(context, stage.size, [&](int index) {
      const auto operands = read<float, record::arity>(context, [&](int i) { return source_in(stage.inputs[i], context.token, index, index < stage.size); });
      if (index < stage.size) context.write(stage.y, index, formula<Op>::evaluate(operands.values));
    });
  }
};

}  // namespace tgraph::gpu::detail
