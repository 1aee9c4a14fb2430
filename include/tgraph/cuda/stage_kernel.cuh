#pragma once

#include <tgraph/cuda/launcher.cuh>
#include <tgraph/cuda/producer.cuh>

// A body as a kernel of its own: x counts its blocks, and y the tokens.
namespace tgraph::gpu::detail {

struct token_in_grid {
  const step_view& step;
  int token = blockIdx.y;

  TGRAPH_DEVICE const step_row& row() const { return step.rows[token]; }
  TGRAPH_DEVICE const int* pages() const { return step.pages_of(row()); }
};

/// Whatever it reads is complete.
struct kernel_context : ring_reader, token_in_grid {
  static constexpr bool is_persistent = false;

  TGRAPH_DEVICE void mark(int = 0) const {}

  template <load_unit Unit, int Count> TGRAPH_DEVICE void receive(loads<Unit, Count>& /*values*/, load_sources auto /*source*/) const {}
  template <load_unit Unit> TGRAPH_DEVICE void publish(float* to, Unit value) const { *reinterpret_cast<Unit*>(to) = value; }
  TGRAPH_DEVICE void write(const output_view& y, int index, load_unit auto value) const { publish(y.row(token) + index, value); }
  TGRAPH_DEVICE void retire(float* /*values*/, int /*count*/) const {}

  /// True in the last of `count` blocks to get here. It uses the first word of shared memory.
  TGRAPH_DEVICE bool is_last_block(int counter, int count) const {
    if (warp == 0) at<bool>(shared, 0) = arrives_last(step.counters[counter], count);
    sync();
    return at<bool>(shared, 0);
  }
};

template <class Body>
concept streams = requires(const typename Body::record& stage, producer<token_in_grid>& copier) { Body::stream(stage, copier); };

/// Keeps memory busy from the end of this kernel's reads to the start of the next one's.
TGRAPH_DEVICE void prefetch_share(const first_reads& next) {
  const word bytes = static_cast<word>(next.bytes_each) / (gridDim.x * gridDim.y) & ~127U;
  for (const byte* start : next.starts)
    if (start != nullptr && bytes > 0) prefetch_to_l2(start + (blockIdx.y * gridDim.x + blockIdx.x) * bytes, bytes);
}

template <class Body>
__global__ void __launch_bounds__(streams<Body> ? threads_with_producer : block_threads, streams<Body> ? 1 : 2)
    run_stage(const __grid_constant__ typename Body::record stage, const __grid_constant__ step_view step, const __grid_constant__ ring_settings ring,
              [[maybe_unused]] first_reads next) {
  if constexpr (streams<Body>) {
    ring_user::open();
    if (warp_index() == block_warps) {
      if constexpr (requires { requires Body::needs_kernel_boundary; }) wait_for_previous_kernel();
      producer<token_in_grid> copier(ring, {step});
      Body::stream(stage, copier);
      prefetch_share(next);
      return copier.drain();
    }
  }
  wait_for_previous_kernel();
  kernel_context context{{{ring}}, {step}};
  Body::run(stage, context);
}

/// Whether a body that streams has room for its ring.
inline bool fits_beside_ring(int shared_bytes, const card& card) { return ring_offset(shared_bytes) + 2 * chunk_bytes <= card.shared_bytes; }

/// A ring takes all the shared memory that is left. That also keeps two blocks of one kernel from sharing a
/// multiprocessor, as they would when they start early.
template <class Body> void launch_body(const typename Body::record& stage, dim3 blocks, int shared_bytes, const launcher& launch) {
  const int begin = ring_offset(shared_bytes);
  const int end = streams<Body> ? launch.card.shared_bytes : begin;
  require(!streams<Body> || fits_beside_ring(shared_bytes, launch.card), "a stage needs more shared memory than the ", launch.card.name, " has");
  first_reads next = launch.next_reads;
  next.bytes_each = lesser<std::size_t>(next.bytes_each, launch.card.l2_bytes / 50 * tuning("PREFETCH", 8) / (next.starts[1] != nullptr ? 2 : 1));
  launch(run_stage<Body>, {blocks, streams<Body> ? threads_with_producer : block_threads, end}, stage, launch.step,
         {static_cast<word>(begin), static_cast<word>(end), {(word)tuning("FLIGHT", 4) * chunk_bytes}, launch.step.alarm}, next);
}

template <operation Op> void launch_stage(const record_of<Op>& stage, [[maybe_unused]] int shared_bytes, const launcher& launch) {
  if constexpr (requires { &body<Op>::launch; }) {
    body<Op>::launch(stage, launch);
  } else {
    launch_body<body<Op>>(stage, dim3(body<Op>::blocks(stage, launch.tokens), launch.tokens), shared_bytes, launch);
  }
}

}  // namespace tgraph::gpu::detail
