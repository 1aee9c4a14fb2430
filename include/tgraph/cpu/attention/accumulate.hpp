#pragma once

#include <tgraph/cpu/matmul/dot.hpp>

namespace tgraph::cpu::detail {

namespace portable {

template <formats::float_format Format> void accumulate(float weight, const byte* values, int size, float* total) {
  for (int i = 0; i < size; ++i) total[i] += weight * formats::value_in_row<Format>(values, i);
}

}  // namespace portable

#ifdef TGRAPH_AVX2
namespace avx2 {

template <formats::float_format Format>
TGRAPH_AVX2 void accumulate(float weight, const byte* values, int size, float* total) {
  for (int i = 0; i < size; i += 8)
    _mm256_storeu_ps(total + i, _mm256_fmadd_ps(_mm256_set1_ps(weight), widen<Format>(values + i * Format::block_bytes),
                                                _mm256_loadu_ps(total + i)));
}

}  // namespace avx2
#endif

/// The function that adds `weight * values` to `total`.
template <formats::float_format Format> auto float_accumulate() {
  void (*accumulate)(float, const byte*, int, float*) = portable::accumulate<Format>;
#ifdef TGRAPH_AVX2
  if (has_avx2()) accumulate = avx2::accumulate<Format>;
#endif
  return accumulate;
}

}  // namespace tgraph::cpu::detail
