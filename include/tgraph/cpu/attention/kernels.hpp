#pragma once

#include <tgraph/cpu/vectors/avx512.hpp>
#include <tgraph/cpu/vectors/portable.hpp>

#include <initializer_list>
#include <numbers>

namespace tgraph::cpu::detail {

/// The keys or the values of one head at up to `tile_positions` positions.
struct tile_cells {
  const byte* first;
  std::size_t stride;
  int count;
  int size;

  const byte* at(int n) const { return first + n * stride; }
};

using tile_scores = float[tile_positions];

/// Several query heads share each cell that is read. Their queries, and their sums, lie one after another.
struct tile_kernels {
  void (*score)(const tile_cells& keys, int heads, const float* queries, tile_scores* scores);
  /// Turns a head's scores into weights, relative to the highest. Returns their sum.
  float (*weigh)(float* scores, float top);
  void (*mix)(const tile_cells& values, int heads, const tile_scores* weights, float* sums);
};

namespace portable {
#define TGRAPH_VECTOR
#include <tgraph/cpu/attention/tile_products.ipp>
#undef TGRAPH_VECTOR
}  // namespace portable

#ifdef TGRAPH_AVX2
namespace avx2 {
#define TGRAPH_VECTOR TGRAPH_AVX2
#include <tgraph/cpu/attention/tile_products.ipp>
#undef TGRAPH_VECTOR
}  // namespace avx2

namespace avx512 {
#define TGRAPH_VECTOR TGRAPH_AVX512
#include <tgraph/cpu/attention/tile_products.ipp>
#undef TGRAPH_VECTOR
}  // namespace avx512
#endif

/// The widest whose vectors divide both sizes, which are multiples of 8.
template <formats::float_format Format>
tile_kernels tile_kernels_for([[maybe_unused]] int key_size, [[maybe_unused]] int value_size,
                              [[maybe_unused]] instruction_set set = best_instruction_set()) {
#ifdef TGRAPH_AVX2
  if (set >= instruction_set::avx512 && (key_size | value_size) % avx512::lanes == 0)
    return avx512::tile_kernels_of<Format>;
  if (set >= instruction_set::avx2) return avx2::tile_kernels_of<Format>;
#endif
  return portable::tile_kernels_of<Format>;
}

}  // namespace tgraph::cpu::detail
