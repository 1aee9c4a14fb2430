#pragma once

#include <tgraph/cuda/device/dependent_launch.cuh>
#include <tgraph/cuda/device/memory_access.cuh>

// Asynchronous copies into shared memory: bulk copies from sm_90 on, and cp.async before.
namespace tgraph::gpu::detail {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
inline constexpr bool has_bulk_copies = true;
#else
inline constexpr bool has_bulk_copies = false;
#endif

// On sm_120 a bulk copy to shared::cluster is a call into the driver, which is reported to reserve gigabytes. Every
// toolkit that can build for it has shared::cta.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define TGRAPH_BULK_DESTINATION "shared::cta"
#else
#define TGRAPH_BULK_DESTINATION "shared::cluster"
#endif

/// A barrier in shared memory that counts arrivals and copies.
struct mbarrier {
  word address;

  TGRAPH_DEVICE void initialise(word count) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
    fence_async_proxy();
  }
  TGRAPH_DEVICE void arrive() const {
    asm volatile("{.reg .b64 state; mbarrier.arrive.shared.b64 state, [%0];}" ::"r"(address) : "memory");
  }

  /// Stands in for arrivals that will not come. There must be at least one that will.
  TGRAPH_DEVICE void arrive_for(word count) const {
    if constexpr (has_bulk_copies) {
      TGRAPH_HOPPER_ASM("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(count) : "memory");
    } else {
      asm volatile("{.reg .b64 state; mbarrier.arrive.noComplete.shared.b64 state, [%0], %1;}" ::"r"(address),
                   "r"(count)
                   : "memory");
    }
  }

  TGRAPH_DEVICE bool has_passed(word parity) const {
    word yes = 0;
    if constexpr (has_bulk_copies) {
      TGRAPH_HOPPER_ASM(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(
              yes) : "r"(address),
          "r"(parity) : "memory");
    } else {
      asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                   : "=r"(yes)
                   : "r"(address), "r"(parity)
                   : "memory");
    }
    return yes != 0;
  }
};

/// A place among some buffers that are used in turn.
struct buffer_cursor {
  int buffer = 0;
  word lap = 0;

  TGRAPH_DEVICE void advance(int buffers) {
    if (++buffer < buffers) return;
    buffer = 0;
    ++lap;
  }
};

enum class reuse {
  never,  ///< Read once a step, so it should leave L2 first.
  soon,
};

/// Copies that land together on a barrier of one arrival. A whole warp makes them, in multiples of 16 bytes.
class copy_group {
 public:
  TGRAPH_DEVICE copy_group(mbarrier done, [[maybe_unused]] word bytes) : done_(done) {
    if (has_bulk_copies && is_elected())
      TGRAPH_HOPPER_ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(done.address),
                        "r"(bytes) : "memory");
  }
  copy_group(const copy_group&) = delete;
  copy_group& operator=(const copy_group&) = delete;
  TGRAPH_DEVICE ~copy_group() {
    if constexpr (!has_bulk_copies) {
      asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(done_.address) : "memory");
      __syncwarp();
      if (is_elected()) done_.arrive();
    }
  }

  template <reuse Reuse> TGRAPH_DEVICE void copy(byte* to, const byte* from, word bytes) const {
    if constexpr (has_bulk_copies) {
      std::uint64_t policy = 0;
      if constexpr (Reuse == reuse::never) {
        asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
      } else {
        asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
      }
      if (is_elected())
        TGRAPH_HOPPER_ASM("cp.async.bulk." TGRAPH_BULK_DESTINATION
                          ".global.mbarrier::complete_tx::bytes.L2::cache_hint "
                          "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
                          "l"(from), "r"(bytes), "r"(done_.address), "l"(policy) : "memory");
    } else {
      // One warp has to keep up with memory, so most copies share their address arithmetic with seven others.
      constexpr word line = 32 * 16;
      const word end = shared_address(to) + bytes;
      word next = shared_address(to) + threadIdx.x % 32 * 16;
      from += threadIdx.x % 32 * 16;
      TGRAPH_ROLLED
      for (word rounds = bytes / (8 * line); rounds > 0; --rounds, next += 8 * line, from += 8 * line) {
        TGRAPH_UNROLL
        for (word i = 0; i < 8; ++i) copy_16_bytes_if(true, next + i * line, from + i * line);
      }
      TGRAPH_UNROLL
      for (word i = 0; i < 8; ++i) copy_16_bytes_if(next + i * line < end, next + i * line, from + i * line);
    }
  }

  /// Each of the first `count` lanes names a copy of its own.
  TGRAPH_DEVICE void copy_each(int count, byte* to, const byte* from, word bytes) const {
    if constexpr (has_bulk_copies) {
      if (threadIdx.x % 32 < count)
        TGRAPH_HOPPER_ASM("cp.async.bulk." TGRAPH_BULK_DESTINATION
                          ".global.mbarrier::complete_tx::bytes "
                          "[%0], [%1], %2, [%3];" ::"r"(shared_address(to)),
                          "l"(from), "r"(bytes), "r"(done_.address) : "memory");
    } else {
      const auto of_lane = []<class T>(T* own, int lane) {
        return reinterpret_cast<T*>(__shfl_sync(all_lanes, reinterpret_cast<std::uintptr_t>(own), lane));
      };
      TGRAPH_ROLLED
      for (int lane = 0; lane < count; ++lane) copy<reuse::soon>(of_lane(to, lane), of_lane(from, lane), bytes);
    }
  }

 private:
  /// No cache policy here: ptxas 13.0 can turn a cp.async that has one into an illegal instruction.
  static TGRAPH_DEVICE void copy_16_bytes_if(bool condition, word to, const byte* from) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16;}" ::"r"(int{condition}),
        "r"(to), "l"(from)
        : "memory");
  }

  mbarrier done_;
};

/// True in the last of `count` warps to be done with a buffer, which then refills it. Nobody has to wait for that.
TGRAPH_DEVICE bool is_last_reader(word& shared_counter, int count) {
  word earlier = 0;
  __syncwarp();
  if (threadIdx.x % 32 == 0)
    asm volatile("atom.acq_rel.cta.shared.add.u32 %0, [%1], 1;"
                 : "=r"(earlier)
                 : "r"(shared_address(&shared_counter))
                 : "memory");
  return __shfl_sync(all_lanes, earlier, 0) % count == count - 1;
}

/// A whole warp calls it.
TGRAPH_DEVICE void prefetch_to_l2(const void* from, word bytes) {
  if constexpr (has_bulk_copies) {
    if (is_elected())
      TGRAPH_HOPPER_ASM("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
  } else {
    for (word offset = threadIdx.x % 32 * 128; offset < bytes; offset += 32 * 128)
      prefetch_line(static_cast<const byte*>(from) + offset);
  }
}

#undef TGRAPH_BULK_DESTINATION

}  // namespace tgraph::gpu::detail
