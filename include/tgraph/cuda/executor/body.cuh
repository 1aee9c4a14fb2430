#pragma once

#include <tgraph/cuda/device/async_copies.cuh>
#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/cuda/executor/codebooks.cuh>
#include <tgraph/cuda/executor/loads.cuh>
#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/cuda/executor/resources.cuh>

#include <concepts>
#include <type_traits>

namespace tgraph::gpu::detail {

/// How a GPU runs an op, usually on one token. Each family of ops specialises it as a `stage_body`. Both lowerings call
/// the same body, through a context of their own. It may also have
///
///     static constexpr bool takes_all_tokens = true;
///     template <operation... Plan> using in_step_kernel = ...;  // a body that runs several ops of a plan
///     using same_code_as = ...;  // an op that stands for it in step kernels, so that more are alike
template <operation Op> struct body;

/// Tiles that travel together, from one place or from two.
struct chunk_source {
  const byte* first;
  const byte* second;
  int bytes_each;
  int readers;  ///< How many times the chunk will be released.
};

/// One warp of each block calls it.
TGRAPH_DEVICE void prefetch_share(const first_reads& reads) {
  const word bytes = static_cast<word>(reads.bytes_each) / gridDim.x & ~127U;
  for (const byte* start : reads.starts)
    if (start != nullptr && bytes > 0) prefetch_to_l2(start + blockIdx.x * bytes, bytes);
}

template <operation Op> constexpr auto stand_in_for() {
  if constexpr (requires { typename body<Op>::same_code_as; }) {
    static_assert(sizeof(record<Op>) == sizeof(record<typename body<Op>::same_code_as>));
    return std::type_identity<typename body<Op>::same_code_as>{};
  } else {
    return std::type_identity<Op>{};
  }
}
template <operation Op> using stand_in = typename decltype(stand_in_for<Op>())::type;

/// Calls `visit(index)` with whole warps for `0..count-1` and a little beyond, spread over the blocks.
TGRAPH_DEVICE void for_each_element(const block_context auto& context, int count, std::invocable<int> auto visit) {
  TGRAPH_ROLLED
  for (int first = 32 * (context.warp * context.blocks + context.block); first < count;
       first += block_threads * context.blocks)
    visit(first + context.lane);
}

}  // namespace tgraph::gpu::detail
