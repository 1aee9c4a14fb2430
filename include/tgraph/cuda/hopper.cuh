#pragma once

#include <tgraph/cuda/warp.cuh>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define TGRAPH_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define TGRAPH_HOPPER_ASM(...)
#endif

// Instructions of sm_90 and later. In code for older cards they are empty, and the host picks no path that needs them.
namespace tgraph::gpu::detail {

/// True in one lane.
TGRAPH_DEVICE bool is_elected() {
  word yes = threadIdx.x % 32 == 0;
  TGRAPH_HOPPER_ASM("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(yes));
  return yes != 0;
}

/// With dependent launch a kernel starts early, and may read only weights until this returns. The next kernel is let
/// in only then, so that at most two are ever resident.
TGRAPH_DEVICE void wait_for_previous_kernel() {
  TGRAPH_HOPPER_ASM("griddepcontrol.wait;" ::: "memory");
  TGRAPH_HOPPER_ASM("griddepcontrol.launch_dependents;");
}

TGRAPH_DEVICE void prefetch_to_l2([[maybe_unused]] const void* from, [[maybe_unused]] word bytes) {
  TGRAPH_HOPPER_ASM("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

/// Orders ordinary accesses to shared memory before bulk copies and wgmma.
TGRAPH_DEVICE void fence_async_proxy() { TGRAPH_HOPPER_ASM("fence.proxy.async.shared::cta;" ::: "memory"); }

/// A barrier in shared memory that counts arrivals and the bytes of bulk copies.
struct memory_barrier {
  word address;

  TGRAPH_DEVICE void initialise([[maybe_unused]] word count) const {
    TGRAPH_HOPPER_ASM("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
  }
  TGRAPH_DEVICE void arrive([[maybe_unused]] word count = 1) const {
    TGRAPH_HOPPER_ASM("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(count) : "memory");
  }
  TGRAPH_DEVICE void arrive_expecting([[maybe_unused]] word bytes) const {
    TGRAPH_HOPPER_ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  TGRAPH_DEVICE bool has_passed([[maybe_unused]] word parity) const {
    word yes = 1;
    TGRAPH_HOPPER_ASM("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                      : "=r"(yes) : "r"(address), "r"(parity) : "memory");
    return yes != 0;
  }
};

/// For data that is read once a step, and so should leave L2 first.
TGRAPH_DEVICE void stream_to_shared([[maybe_unused]] void* to, [[maybe_unused]] const void* from, [[maybe_unused]] word bytes,
                                    [[maybe_unused]] memory_barrier done) {
  TGRAPH_HOPPER_ASM(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], policy;}"
      ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(done.address) : "memory");
}

TGRAPH_DEVICE word nanoseconds() {
  word now;
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now)::"memory");
  return now;
}

}  // namespace tgraph::gpu::detail
