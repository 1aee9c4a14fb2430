#pragma once

#include <tgraph/cuda/device/async_copies.cuh>
#include <tgraph/cuda/device/warp.cuh>
#include <tgraph/cuda/executor/codebooks.cuh>
#include <tgraph/cuda/executor/loads.cuh>
#include <tgraph/cuda/executor/resources.cuh>
#include <tgraph/plan/operands.hpp>

#include <concepts>
#include <type_traits>

namespace tgraph::gpu::detail {

/// How a GPU runs an op, usually on one token. Both lowerings call the same body, through a context of their own.
///
///     struct record;                        // plain data, made from (operand_cursor&, stage_needs&)
///     static int blocks(record, tokens);    // how many blocks each token can use in a kernel of its own
///     static void run(record, context&);    // every thread of every block calls it
///
/// and, if it needs them,
///
///     static constexpr bool streams = true;
///     static void stream(record, producer&);    // names the tiles that `run` will read, in order
///     static void launch(record, launcher&);    // chooses the kernels itself, in place of `blocks`
///     static constexpr bool needs_kernel_boundary = true;
///     static constexpr bool takes_all_tokens = true;
///     template <operation... Plan> using in_step_kernel = ...;  // a body that runs several ops of a plan
///     using same_code_as = ...;                 // an op that stands for it in step kernels, so that more are alike
template <operation Op> struct body;

inline constexpr int block_warps = 16;
inline constexpr int block_threads = 32 * block_warps;

/// The most bytes that arrive in shared memory together.
inline constexpr int chunk_bytes = 18432;

/// A chunk is up to `1 << shift` tiles.
TGRAPH_HOST_DEVICE constexpr int chunk_shift_for(int tile_bytes) {
  int shift = 3;
  while (tile_bytes << shift > chunk_bytes) --shift;
  return shift;
}

/// Tiles that travel together, from one place or from two.
struct chunk_source {
  const byte* first;
  const byte* second;
  int bytes_each;
  int readers;  ///< How many times the chunk will be released.
};

/// Weights that a stage starts with. The kernel before it pulls their beginnings into L2.
struct first_reads {
  const byte* starts[2];
  std::size_t bytes_each;

  /// One warp of each block calls it.
  TGRAPH_DEVICE void prefetch_share() const {
    const word bytes = static_cast<word>(bytes_each) / gridDim.x & ~127U;
    for (const byte* start : starts)
      if (start != nullptr && bytes > 0) prefetch_to_l2(start + blockIdx.x * bytes, bytes);
  }
};

/// What a record learns of its surroundings and asks of them.
struct stage_needs {
  int multiprocessors;
  int most_shared_bytes;  ///< That a block can have.
  int most_tokens;
  bool has_own_kernels;            ///< False in the persistent kernel.
  std::uintptr_t scratch_address;  ///< Of global memory that only this stage uses while it runs. It starts as zeros in
                                   ///< the persistent kernel.
  std::size_t scratch_bytes = 0;
  int shared_bytes = 0;
  int shared_bytes_a_token = 0;  ///< For each after the first, in a short step.
  codebook_set codebooks{};
  first_reads reads{};
  bool takes_several_tokens = true;    ///< In the step kernel.
  bool needs_kernel_boundary = false;  ///< For these sizes, although its op may not.
};

/// The record of a body that needs nothing but its views.
template <operation Op> struct plain_record : parameters<Op> {
  plain_record(operand_cursor& operands, stage_needs& /*needs*/) : parameters<Op>(operands) {}
};

/// What comes before each record.
struct alignas(16) stage_header {
  int op;  ///< Its `first_place` among the step kernel's.
  int shared_bytes;
  int shared_bytes_a_token;
  bool needs_kernel_boundary;
  codebook_set codebooks;

  int shared_bytes_for(int tokens) const {
    return shared_bytes + (lesser(tokens, most_decode_tokens) - 1) * shared_bytes_a_token;
  }
};

template <operation Op> using record_of = typename body<Op>::record;

template <operation Op> constexpr auto stand_in_for() {
  if constexpr (requires { typename body<Op>::same_code_as; }) {
    static_assert(sizeof(record_of<Op>) == sizeof(record_of<typename body<Op>::same_code_as>));
    return std::type_identity<typename body<Op>::same_code_as>{};
  } else {
    return std::type_identity<Op>{};
  }
}
template <operation Op> using stand_in = typename decltype(stand_in_for<Op>())::type;

template <class Op>
concept needs_kernel_boundary = body<Op>::needs_kernel_boundary;

/// Calls `visit(index)` with whole warps for `0..count-1` and a little beyond, spread over the blocks.
TGRAPH_DEVICE void for_each_element(const auto& context, int count, std::invocable<int> auto visit) {
  TGRAPH_ROLLED
  for (int first = 32 * (context.warp * context.blocks + context.block); first < count;
       first += block_threads * context.blocks)
    visit(first + context.lane);
}

}  // namespace tgraph::gpu::detail
