#pragma once

#include <tgraph/cuda/device/warp.cuh>

// Loads and stores that say which cache they use, or when they are issued.
namespace tgraph::gpu::detail {

// For polling: these always reach L2, and are never hoisted out of a loop.
TGRAPH_DEVICE void load_relaxed(float& value, const float* from) {
  asm volatile("ld.relaxed.gpu.global.f32 %0, [%1];" : "=f"(value) : "l"(from) : "memory");
}
TGRAPH_DEVICE void load_relaxed(float4& value, const float* from) {
  asm volatile("ld.relaxed.gpu.global.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
               : "l"(from)
               : "memory");
}

TGRAPH_DEVICE void store_relaxed(float* to, float value) {
  asm volatile("st.relaxed.gpu.global.f32 [%0], %1;" ::"l"(to), "f"(value) : "memory");
}
TGRAPH_DEVICE void store_relaxed(float* to, float4 v) {
  asm volatile("st.relaxed.gpu.global.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
               : "memory");
}

// For another GPU's kernel. Eight aligned bytes arrive whole.
TGRAPH_DEVICE std::uint64_t load_from_peer(const std::uint64_t* from) {
  std::uint64_t value;
  asm volatile("ld.relaxed.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
  return value;
}

TGRAPH_DEVICE void store_to_peer(std::uint64_t* to, std::uint64_t value) {
  asm volatile("st.relaxed.sys.global.b64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
}

// clang's headers lack __stcg.
TGRAPH_DEVICE void store_to_l2(float* to, float value) {
  asm volatile("st.global.cg.f32 [%0], %1;" ::"l"(to), "f"(value) : "memory");
}
TGRAPH_DEVICE void store_to_l2(float4* to, float4 v) {
  asm volatile("st.global.cg.v4.f32 [%0], {%1,%2,%3,%4};" ::"l"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w) : "memory");
}

/// Past L1, from where other blocks' writes land.
TGRAPH_DEVICE float load_from_l2(const float* from) {
  float value;
  asm volatile("ld.global.cg.f32 %0, [%1];" : "=f"(value) : "l"(from) : "memory");
  return value;
}
TGRAPH_DEVICE float4 load_from_l2(const float4* from) {
  float4 v;
  asm volatile("ld.global.cg.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

/// Zeros unless the condition holds. There is no branch, so such loads overlap.
TGRAPH_DEVICE float4 load_from_l2_if(bool condition, const float* from) {
  float4 v{};
  asm volatile("{.reg .pred p; setp.ne.u32 p, %4, 0; @p ld.global.cg.v4.f32 {%0,%1,%2,%3}, [%5];}"
               : "+f"(v.x), "+f"(v.y), "+f"(v.z), "+f"(v.w)
               : "r"(int{condition}), "l"(from)
               : "memory");
  return v;
}

/// Volatile, so that it is issued before the wait that follows it.
TGRAPH_DEVICE float4 load_constant(const float* from) {
  float4 v;
  asm volatile("ld.global.nc.L1::no_allocate.v4.f32 {%0,%1,%2,%3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "l"(from));
  return v;
}

TGRAPH_DEVICE void prefetch_line(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

// Stores without a branch, which would keep them from overlapping.
TGRAPH_DEVICE void store_if(bool condition, float* to, float value) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f32 [%1], %2;}" ::"r"(int{condition}), "l"(to),
               "f"(value));
}
TGRAPH_DEVICE void store_if(bool condition, float* to, float4 v) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.f32 [%1], {%2,%3,%4,%5};}" ::"r"(int{condition}),
               "l"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w));
}
TGRAPH_DEVICE void store_if(bool condition, uint2* to, uint2 v) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v2.b32 [%1], {%2,%3};}" ::"r"(int{condition}),
               "l"(to), "r"(v.x), "r"(v.y));
}
TGRAPH_DEVICE void store_shared(byte* shared, word first, word second) {
  asm volatile("st.shared.v2.b32 [%0], {%1,%2};" ::"r"(shared_address(shared)), "r"(first), "r"(second) : "memory");
}
TGRAPH_DEVICE void store_shared_if(bool condition, float4& shared, float4 v) {
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.shared.v4.f32 [%1], {%2,%3,%4,%5};}" ::"r"(int{condition}),
               "r"(shared_address(&shared)), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
               : "memory");
}

}  // namespace tgraph::gpu::detail
