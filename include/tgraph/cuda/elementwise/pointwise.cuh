#pragma once

#include <tgraph/cuda/elementwise/records.hpp>
#include <tgraph/cuda/executor/stage_kernel.cuh>
#include <tgraph/ops/views.hpp>

namespace tgraph::gpu::detail {

template <std::derived_from<pointwise> Op> struct pointwise_body {
  using record = detail::record<Op>;

  static int blocks(const record& stage, int /*tokens*/) { return divide_up(stage.size, block_threads); }

  static TGRAPH_DEVICE void run(const record& stage, block_context auto& context) {
    for_each_element(context, stage.size, [&](int index) {
      const auto operands = read<float, record::arity>(
          context, [&](int i) { return source_in(stage.inputs[i], context.token, index, index < stage.size); });
      if (index < stage.size) context.write(stage.y, index, formula<Op>::evaluate(operands.values));
    });
  }
};

template <operation Op>
  requires std::derived_from<Op, pointwise>
struct body<Op> : pointwise_body<Op> {};

/// Rows that are evenly spaced need no kernel.
template <std::same_as<ops::copy> Copy> struct copy_body : pointwise_body<Copy> {
  static void launch(const detail::record<Copy>& stage, const launcher& launch) {
    const input_view& x = stage.inputs[0];
    const bool is_dense = x.layout.is_dense();
    const int width = is_dense ? stage.size : x.layout.columns;
    const int rows = stage.size / width;
    const int pitch = is_dense ? x.token_stride : x.layout.row_stride;
    const bool tokens_continue = is_dense || (x.token_stride == rows * pitch && stage.y.token_stride == stage.size);
    if (x.layout.column_stride != 1 || pitch < width || !tokens_continue) return launch_alone<Copy>(stage, launch);
    check(cudaMemcpy2DAsync(stage.y.data, sizeof(float) * (is_dense ? stage.y.token_stride : width), x.data,
                            sizeof(float) * pitch, sizeof(float) * width, std::size_t{1} * rows * launch.tokens,
                            cudaMemcpyDeviceToDevice, launch.stream),
          "copying a view");
  }
};

template <operation Op>
  requires std::derived_from<Op, pointwise> && std::same_as<Op, ops::copy>
struct body<Op> : copy_body<Op> {};

}  // namespace tgraph::gpu::detail
