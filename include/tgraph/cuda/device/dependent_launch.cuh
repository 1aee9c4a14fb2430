#pragma once

#include <tgraph/cuda/device/warp.cuh>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define TGRAPH_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define TGRAPH_HOPPER_ASM(...) static_cast<void>(0)
#endif

// Instructions of sm_90 and later. In code for older GPUs they are empty, and the host picks no path that needs them.
namespace tgraph::gpu::detail {

/// True in one lane.
TGRAPH_DEVICE bool is_elected() {
  word yes = threadIdx.x % 32 == 0;
  TGRAPH_HOPPER_ASM("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(yes));
  return yes != 0;
}

TGRAPH_DEVICE void let_next_kernel_start() { TGRAPH_HOPPER_ASM("griddepcontrol.launch_dependents;"); }

/// With dependent launch a kernel starts early, and may read only weights until this returns. The next kernel is let
/// in only then, so that at most two are ever resident.
TGRAPH_DEVICE void wait_for_previous_kernel() {
  TGRAPH_HOPPER_ASM("griddepcontrol.wait;" :: : "memory");
  let_next_kernel_start();
}

/// The same, but lets the next kernel in at once. That suits a short kernel whose predecessor fills the GPU.
TGRAPH_DEVICE void wait_behind_next_kernel() {
  let_next_kernel_start();
  TGRAPH_HOPPER_ASM("griddepcontrol.wait;" :: : "memory");
}

/// Orders ordinary accesses to shared memory before bulk copies and wgmma.
TGRAPH_DEVICE void fence_async_proxy() { TGRAPH_HOPPER_ASM("fence.proxy.async.shared::cta;" :: : "memory"); }

TGRAPH_DEVICE word nanoseconds() {
  word now;
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now)::"memory");
  return now;
}

}  // namespace tgraph::gpu::detail
