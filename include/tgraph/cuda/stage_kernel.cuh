#pragma once

#include <tgraph/cuda/launcher.cuh>

// A body as a kernel of its own: x counts its blocks, and y the tokens.
namespace tgraph::gpu::detail {

/// Whatever it reads is complete, and tiles come straight from global memory.
struct kernel_context {
  static constexpr bool has_ring = false;

  const step_view& step;
  int block = blockIdx.x;
  int blocks = gridDim.x;
  int token = blockIdx.y;
  int lane = threadIdx.x % 32;
  int warp = warp_index();
  byte* shared = shared_memory();

  TGRAPH_DEVICE const step_row& row() const { return step.rows[token]; }
  TGRAPH_DEVICE const int* pages() const { return step.page_tables + static_cast<std::size_t>(row().sequence) * step.pages_each; }
  TGRAPH_DEVICE void sync() const { __syncthreads(); }
  TGRAPH_DEVICE void mark() const {}

  template <load_unit Unit, int Count> TGRAPH_DEVICE void receive(loads<Unit, Count>& /*values*/, load_sources auto /*source*/) const {}
  template <load_unit Unit> TGRAPH_DEVICE void publish(float* to, Unit value) const { *reinterpret_cast<Unit*>(to) = value; }
  TGRAPH_DEVICE void write(const output_view& y, int index, load_unit auto value) const { publish(y.row(token) + index, value); }
  TGRAPH_DEVICE void retire(float* /*values*/, int /*count*/) const {}

  TGRAPH_DEVICE const byte* acquire(int /*chunk*/, const byte* source) const { return source; }
  TGRAPH_DEVICE void release(int /*chunk*/) const {}
  TGRAPH_DEVICE void advance(int /*chunks*/) const {}
};

/// Pulls a block's first tiles into L2 while the previous kernel is still running.
struct prefetcher {
  static constexpr bool knows_step = false;

  int budget;
  int block = blockIdx.x;
  int blocks = gridDim.x;

  TGRAPH_DEVICE bool wants_more() const { return budget > 0; }
  TGRAPH_DEVICE void warm(const void* from, int bytes) const { prefetch_to_l2(from, bytes); }
  TGRAPH_DEVICE void send(const chunk_source& chunk, float /*sharers*/) {
    if (wants_more()) prefetch_to_l2(chunk.first, chunk.bytes_each);
    budget -= chunk.bytes_each;
  }
};

template <operation Op> using record_of = typename body<Op>::record;

template <class Op>
concept streams = requires(const record_of<Op>& stage, prefetcher& producer) { body<Op>::stream(stage, producer); };

template <class Op>
concept has_second_phase = requires(const record_of<Op>& stage, kernel_context& context) { body<Op>::finish(stage, context); };

template <operation Op>
__global__ void __launch_bounds__(block_threads, 2) run_stage(const __grid_constant__ record_of<Op> stage, const __grid_constant__ step_view step, int prefetched_bytes) {
  if constexpr (streams<Op>) {
    if (prefetcher producer{prefetched_bytes}; threadIdx.x == block_threads - 1) body<Op>::stream(stage, producer);
  }
  wait_for_previous_kernel();
  kernel_context context{step};
  body<Op>::run(stage, context);
}

template <operation Op>
__global__ void __launch_bounds__(block_threads, 2) finish_stage(const __grid_constant__ record_of<Op> stage, const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  kernel_context context{step};
  body<Op>::finish(stage, context);
}

template <operation Op> void launch_stage(const record_of<Op>& stage, int shared_bytes, const launcher& launch) {
  if constexpr (requires { &body<Op>::launch; }) {
    if (body<Op>::launch(stage, launch)) return;
  }
  const dim3 blocks(body<Op>::blocks(stage, launch.tokens), launch.tokens);
  launch(run_stage<Op>, {blocks, block_threads, shared_bytes}, stage, launch.step, tuning("PREFETCH", 96) << 10);
  if constexpr (has_second_phase<Op>) launch(finish_stage<Op>, {blocks, block_threads}, stage, launch.step);
}

}  // namespace tgraph::gpu::detail
