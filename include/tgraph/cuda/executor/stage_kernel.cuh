#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/executor/step_kernel/producer.cuh>

// A body that streams nothing, as a kernel of its own: x counts the tokens, and y its blocks.
namespace tgraph::gpu::detail {

/// Whatever it reads is complete.
struct token_context {
  const step_view& step;
  int token = blockIdx.x;
  int lane = threadIdx.x % 32;

  TGRAPH_DEVICE const step_row& row(int back = 0) const { return step.rows[token - back]; }
  TGRAPH_DEVICE const int* pages() const { return step.pages_of(row()); }
  TGRAPH_DEVICE void receive(auto& /*values*/, load_sources auto /*source*/) const {}
  TGRAPH_DEVICE bool runs_whole_step() const { return false; }
  TGRAPH_DEVICE void publish(float* to, float4 value) const { *reinterpret_cast<float4*>(to) = value; }
  TGRAPH_DEVICE void write(const output_view& y, int index, float value) const { y.row(token)[index] = value; }
};

struct kernel_context : token_context {
  int block = blockIdx.y;
  int blocks = gridDim.y;
  int warp = warp_index();
  byte* shared = shared_memory();

  TGRAPH_DEVICE void sync() const { __syncthreads(); }
};

template <operation Op>
__global__ void __launch_bounds__(block_threads, 2)
    run_stage(const __grid_constant__ record_of<Op> stage, const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  kernel_context context{{step}};
  body<Op>::run(stage, context);
}

template <operation Op> void launch_alone(const record_of<Op>& stage, int shared_bytes, const launcher& launch) {
  const int blocks =
      lesser(body<Op>::blocks(stage, launch.tokens), divide_up(16 * launch.card.multiprocessors, launch.tokens));
  launch(run_stage<Op>, {dim3(launch.tokens, blocks), block_threads, shared_bytes}, stage, launch.step);
}

template <operation Op>
void launch_stage(const record_of<Op>& stage, [[maybe_unused]] int shared_bytes, const launcher& launch) {
  if constexpr (requires { &body<Op>::launch; }) {
    body<Op>::launch(stage, launch);
  } else if constexpr (streams<body<Op>>) {
    const int blocks = body<Op>::blocks(stage, launch.tokens);
    launch.in_step_kernel(blocks * launch.tokens, blocks, shared_bytes);
  } else {
    launch_alone<Op>(stage, shared_bytes, launch);
  }
}

}  // namespace tgraph::gpu::detail
