#pragma once

#include <tgraph/cuda/device/arithmetic.hpp>
#include <tgraph/formats/half.hpp>

#include <cuda_fp16.h>

#include <concepts>
#include <cstdint>

// What a warp can do on every supported GPU.
namespace tgraph::gpu::detail {

inline constexpr word all_lanes = ~0U;

template <class T> TGRAPH_DEVICE T& at(byte* base, int offset) { return *reinterpret_cast<T*>(base + offset); }
template <class T> TGRAPH_DEVICE const T& at(const byte* base, int offset) {
  return *reinterpret_cast<const T*>(base + offset);
}

TGRAPH_DEVICE byte* shared_memory() {
  extern __shared__ __align__(128) byte dynamic_shared_memory[];
  return dynamic_shared_memory;
}
TGRAPH_DEVICE word shared_address(const void* pointer) { return static_cast<word>(__cvta_generic_to_shared(pointer)); }

/// Tells the compiler that the lanes agree. One loop whose end it cannot prove them to agree on costs the whole step
/// kernel its uniform registers, and makes it spill.
TGRAPH_DEVICE int uniform(int value) { return __shfl_sync(all_lanes, value, 0); }
TGRAPH_DEVICE int warp_index() { return uniform(static_cast<int>(threadIdx.x / 32)); }

/// Hides where a value came from, so that what follows from it is worked out here, and not kept in registers around a
/// loop.
TGRAPH_DEVICE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

TGRAPH_DEVICE void make_opaque(int& first, int& second) { asm volatile("" : "+r"(first), "+r"(second)); }
TGRAPH_DEVICE void make_opaque(float& first, float& second) { asm volatile("" : "+f"(first), "+f"(second)); }

/// One of a block's named barriers, at which `threads` of it meet. Number 0 is that of `__syncthreads`.
TGRAPH_DEVICE void sync_at_barrier(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
TGRAPH_DEVICE void arrive_at_barrier(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

template <class T> TGRAPH_DEVICE T exchange(T value, int lane_bits) {
  return __shfl_xor_sync(all_lanes, value, lane_bits);
}

// Every lane gets the result, which CUB's warp reductions do not offer. Lanes that differ in the bits from `First`
// up to `Last` are combined.
template <int First = 1, int Last = 16, class T> TGRAPH_DEVICE T warp_sum(T value) {
  TGRAPH_UNROLL
  for (int bit = First; bit <= Last; bit *= 2) value += exchange(value, bit);
  return value;
}
template <int First = 1, int Last = 16> TGRAPH_DEVICE float warp_max(float value) {
  TGRAPH_UNROLL
  for (int bit = First; bit <= Last; bit *= 2) value = fmaxf(value, exchange(value, bit));
  return value;
}

/// The sum over this lane and the earlier ones.
TGRAPH_DEVICE int warp_prefix_sum(int value) {
  TGRAPH_UNROLL
  for (unsigned back = 1; back < 32; back *= 2)
    if (const int earlier = __shfl_up_sync(all_lanes, value, back); threadIdx.x % 32 >= back) value += earlier;
  return value;
}

/// Unlike fmaxf, it keeps a NaN.
TGRAPH_DEVICE float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
template <int First = 1, int Last = 16> TGRAPH_DEVICE float warp_max_or_nan(float value) {
  TGRAPH_UNROLL
  for (int bit = First; bit <= Last; bit *= 2) value = max_or_nan(value, exchange(value, bit));
  return value;
}

/// Halves what a lane still has to sum: lanes with `bit` clear get both partners' `low`, and the others their `high`.
TGRAPH_DEVICE float fold(float low, float high, int bit) {
  const bool keeps_high = (threadIdx.x & bit) != 0;
  return (keeps_high ? high : low) + exchange(keeps_high ? low : high, bit);
}

TGRAPH_DEVICE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
TGRAPH_DEVICE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
TGRAPH_DEVICE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
TGRAPH_DEVICE void add_to(float (&total)[4], float4 a) {
  total[0] += a.x;
  total[1] += a.y;
  total[2] += a.z;
  total[3] += a.w;
}
TGRAPH_DEVICE float sum(float4 a) { return (a.x + a.y) + (a.z + a.w); }
TGRAPH_DEVICE float largest_magnitude(float4 a) {
  return max_or_nan(max_or_nan(fabsf(a.x), fabsf(a.y)), max_or_nan(fabsf(a.z), fabsf(a.w)));
}

/// dp4a of unsigned bytes with signed ones, for which CUDA has no function.
TGRAPH_DEVICE int add_mixed_products(word unsigned_bytes, int signed_bytes, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
  return sum;
}

/// `(bits & mask) ^ flips` in one instruction, which the compiler does not find when both are constants.
TGRAPH_DEVICE word mask_and_flip(word bits, word mask, word flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(bits) : "r"(mask), "r"(flips));
  return bits;
}

TGRAPH_DEVICE word bits_of_pair(__half2 pair) { return reinterpret_cast<const word&>(pair); }
TGRAPH_DEVICE __half2 pair_from_bits(word bits) { return reinterpret_cast<const __half2&>(bits); }
TGRAPH_DEVICE word pack_halves(float low, float high) { return bits_of_pair(__floats2half2_rn(low, high)); }
TGRAPH_DEVICE word pack_bfloats(float low, float high) {
  word pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
TGRAPH_DEVICE float2 unpack_halves(word bits) { return __half22float2(pair_from_bits(bits)); }
TGRAPH_DEVICE float2 unpack_bfloats(word bits) {
  return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000U)};
}
TGRAPH_DEVICE float4 unpack_halves(uint2 bits) {
  const float2 low = unpack_halves(bits.x);
  const float2 high = unpack_halves(bits.y);
  return {low.x, low.y, high.x, high.y};
}

/// Four values times a scale, rounded to signed bytes.
TGRAPH_DEVICE word pack_integers(float4 values, float scale) {
  const auto round = [scale](float x) { return __float_as_uint(fmaf(x, scale, 0x1.8p23F)); };  // Into the low byte.
  return __byte_perm(__byte_perm(round(values.x), round(values.y), 0x40),
                     __byte_perm(round(values.z), round(values.w), 0x40), 0x5410);
}

/// Two numbers of `bits` bits, from bit `low` of each half of a word, as halves. They are put into the last bits of a
/// power of two, which is then taken away.
TGRAPH_DEVICE __half2 whole_numbers(word pair, int bits, bool is_signed, int low = 0) {
  const word magic = ((0x6400 - 0x400 * low) | (is_signed ? 1 << (low + bits - 1) : 0)) * 0x10001;
  return __hsub2(pair_from_bits(mask_and_flip(pair, (((1 << bits) - 1) << low) * 0x10001, magic)),
                 pair_from_bits(magic));
}

}  // namespace tgraph::gpu::detail
