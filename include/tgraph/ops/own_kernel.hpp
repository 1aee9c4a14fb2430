#pragma once

#include <tgraph/base/host_resources.hpp>
#include <tgraph/graph/builder.hpp>

#include <cstddef>

namespace tgraph {

/// An operand of an `own_kernel` op. A vector or a number has a `token_stride` of 0.
struct operand_view {
  const float* data;
  int token_stride;
  tgraph::shape shape;
  detail::layout layout;

  TGRAPH_HOST_DEVICE float operator()(int token, int index) const {
    return data[static_cast<std::size_t>(token) * token_stride + layout(index)];
  }
};

/// One of its results. Each token's values are adjacent.
struct result_view {
  float* data;
  int token_stride;
  tgraph::shape shape;

  TGRAPH_HOST_DEVICE float& operator()(int token, int index) const {
    return data[static_cast<std::size_t>(token) * token_stride + index];
  }
};

/// The base of ops that run themselves, on all of a step's tokens. They have one or both of
///
///     static void run(int tokens, result_view..., operand_view...);                  // on the CPU
///     static void launch(gpu::stream, int tokens, result_view..., operand_view...);  // on a GPU
///
/// `launch` is captured in CUDA graphs, so it only queues work on the stream, and the same for the same arguments.
struct own_kernel : op {};

}  // namespace tgraph
