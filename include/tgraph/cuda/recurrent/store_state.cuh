#pragma once

#include <tgraph/cuda/executor/launcher.cuh>
#include <tgraph/cuda/recurrent/records.hpp>

namespace tgraph::gpu::detail {

inline constexpr int state_copy_threads = 256;
inline constexpr int state_copy_batch = 4;

/// x counts the runs of a state, y a sequence's tokens from its last, and z the sequences.
template <int = 0>
__global__ void __launch_bounds__(state_copy_threads)
    copy_into_state(const __grid_constant__ input_view x, const __grid_constant__ state_view to,
                    const __grid_constant__ step_view step) {
  wait_for_previous_kernel();
  const int token = step.segment_starts[blockIdx.z + 1] - 1 - static_cast<int>(blockIdx.y);
  if (token < step.segment_starts[blockIdx.z]) return;
  float* slot = to.after(step.rows[token].sequence, step.rows[token].index);
  const auto index = [](int i) -> int {
    return (blockIdx.x * state_copy_batch + i) * state_copy_threads + threadIdx.x;
  };
  float values[state_copy_batch];
  TGRAPH_UNROLL
  for (int i = 0; i < state_copy_batch; ++i) values[i] = index(i) < to.size ? *x.at(token, index(i)) : 0;
  TGRAPH_UNROLL
  for (int i = 0; i < state_copy_batch; ++i)
    if (index(i) < to.size) slot[index(i)] = values[i];
}

/// Keeps as many of each sequence's last tokens as the state has slots.
template <int = 0> void launch_state_copy(const input_view& x, const state_view& to, const launcher& launch) {
  const dim3 blocks(divide_up(to.size, state_copy_batch * state_copy_threads),
                    lesser(to.slots, launch.signature.longest()), launch.signature.segments);
  launch(copy_into_state<>, {blocks, state_copy_threads}, x, to, launch.step);
}
#ifdef TGRAPH_WITH_RUNTIME
extern template void launch_state_copy<>(const input_view&, const state_view&, const launcher&);
#endif

template <operation Op>
  requires std::same_as<Op, ops::store_state>
struct body<Op> {
  static void launch(const record<Op>& stage, const launcher& launch) { launch_state_copy(stage.x, stage.to, launch); }
};

}  // namespace tgraph::gpu::detail
