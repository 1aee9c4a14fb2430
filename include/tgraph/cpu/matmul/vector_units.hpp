#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#define TGRAPH_AVX2 __attribute__((target("avx2,fma,f16c")))
#endif

namespace tgraph::cpu::detail {

#ifdef TGRAPH_AVX2

/// Chosen at run time, so that one binary suits every x86-64 machine.
inline bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");  // Every such processor has F16C.
}

TGRAPH_AVX2 inline float sum_lanes(__m256 lanes) {
  __m128 half = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
  half = _mm_add_ps(half, _mm_movehl_ps(half, half));
  return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

TGRAPH_AVX2 inline __m256i load_bytes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
TGRAPH_AVX2 inline __m128i load_half_bytes(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}

#else

inline bool has_avx2() { return false; }

#endif

}  // namespace tgraph::cpu::detail
