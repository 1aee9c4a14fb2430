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
  TGRAPH_DEVICE bool is_persistent() const { return false; }
  TGRAPH_DEVICE void publish(float* to, float4 value) const { *reinterpret_cast<float4*>(to) = value; }
  template <load_unit Unit> TGRAPH_DEVICE void write(const output_view& y, int index, Unit value) const {
    *reinterpret_cast<Unit*>(y.row(token) + index) = value;
  }
};

struct kernel_context : token_context {
  int block = blockIdx.y;
  int blocks = gridDim.y;
  int warp = warp_index();
  byte* shared = shared_memory();

  TGRAPH_DEVICE void sync() const { __syncthreads(); }
};

static_assert(warp_context<token_context> && block_context<kernel_context>);

template <operation Op>
__global__ void __launch_bounds__(block_threads, 2)
    run_stage(const __grid_constant__ record<Op> stage, const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  kernel_context context{{step}};
  body<Op>::run(stage, context);
}

template <operation Op> void launch_alone(const record<Op>& stage, const launcher& launch) {
  const int blocks =
      lesser(body<Op>::blocks(stage, launch.tokens), divide_up(16 * launch.gpu.multiprocessors, launch.tokens));
  launch(run_stage<Op>, {dim3(launch.tokens, blocks), block_threads, launch.needs.stage_bytes}, stage, launch.step);
}

/// A body that chooses its kernels itself.
template <class Body, class Record>
concept launches = requires(const Record& stage, const launcher& launch) { Body::launch(stage, launch); };

/// One that says how many blocks each token can use in a kernel of its own. Every thread of those calls its `run`.
template <class Body, class Record>
concept runs_on_blocks = std::same_as<decltype(Body::blocks), int(const Record&, int)>;

template <class Body, class Record>
concept stage_body = launches<Body, Record> || runs_on_blocks<Body, Record>;

template <operation Op> void launch_stage(const void* erased, const launcher& launch) {
  static_assert(stage_body<body<Op>, record<Op>>, "tgraph: this op has no gpu body");
  const auto& stage = *static_cast<const record<Op>*>(erased);
  if constexpr (launches<body<Op>, record<Op>>) {
    body<Op>::launch(stage, launch);
  } else if constexpr (streams<body<Op>, record<Op>>) {
    const int blocks = body<Op>::blocks(stage, launch.tokens);
    launch.in_step_kernel(blocks * launch.tokens, blocks);
  } else {
    launch_alone<Op>(stage, launch);
  }
}

}  // namespace tgraph::gpu::detail
