#pragma once

#include <tgraph/cpu/matmul/chunk_scales.hpp>
#include <tgraph/cpu/vectors/avx512.hpp>
#include <tgraph/cpu/vectors/portable.hpp>

#include <bit>
#include <type_traits>
#include <utility>

namespace tgraph::cpu::detail {

/// The ways that an instruction set has to multiply a format. Panels add to `sums[token * weight_rows::most + row]`.
struct matmul_kernels {
  void (*float_panels)(const weight_rows& rows, const float_inputs& x, float* sums) = nullptr;
  float (*float_dot)(const byte* row, const float* x, int columns) = nullptr;  ///< For floats.
  float (*coded_dot)(const weight_rows& rows, int row, const coded_inputs& x,
                     int token) = nullptr;                                                      ///< For the others.
  void (*coded_panels)(const weight_rows& rows, const coded_inputs& x, float* sums) = nullptr;  ///< For some of those.
};

namespace portable {
#define TGRAPH_VECTOR
#include <tgraph/cpu/matmul/float_products.ipp>
#undef TGRAPH_VECTOR

inline float coded_dot(const weight_rows& rows, int row, const coded_inputs& x, int token) {
  float total = 0;
  for (int column = 0; column < rows.columns; column += chunk_columns) {
    unpacked_chunk weights;
    rows.unpack(rows.at(row, column), rows.columns_from(column), weights);
    const coded_chunk& own = x.at(token, column);
    for (int group = 0; group < chunk_columns / 16; ++group) {
      int sum = 0;
      for (int i = 16 * group; i < 16 * group + 16; ++i) sum += weights.codes[i] * own.codes[i];
      total += weights.scales[group] * own.groups.scales[group] * sum + weights.offsets[group] * own.groups.sums[group];
    }
  }
  return total;
}

template <formats::weight_format Format> constexpr matmul_kernels kernels_of() {
  matmul_kernels made = float_kernels<Format>();
  if constexpr (formats::compressed_format<Format>) made.coded_dot = coded_dot;
  return made;
}
}  // namespace portable

#ifdef TGRAPH_AVX2
namespace avx2 {
#define TGRAPH_VECTOR TGRAPH_AVX2
#include <tgraph/cpu/matmul/float_products.ipp>
#include <tgraph/cpu/matmul/integer_products.ipp>
#undef TGRAPH_VECTOR
}  // namespace avx2

namespace avx512 {
#define TGRAPH_VECTOR TGRAPH_AVX512
#include <tgraph/cpu/matmul/float_products.ipp>
#include <tgraph/cpu/matmul/integer_products.ipp>
#undef TGRAPH_VECTOR
}  // namespace avx512

namespace avx512_vnni {
#define TGRAPH_VECTOR TGRAPH_AVX512_VNNI
#include <tgraph/cpu/matmul/integer_products.ipp>
#undef TGRAPH_VECTOR
}  // namespace avx512_vnni
#endif

inline auto quantiser([[maybe_unused]] instruction_set set = best_instruction_set()) {
#ifdef TGRAPH_AVX2
  if (set != instruction_set::portable) return set == instruction_set::avx2 ? avx2::quantise : avx512::quantise;
#endif
  return portable::quantise;
}

inline matmul_kernels kernels_for(format_id format, [[maybe_unused]] instruction_set set = best_instruction_set()) {
  matmul_kernels found;
  formats::supported::visit(format, [&]<class Format>(Format) {
    found = portable::kernels_of<Format>();
#ifdef TGRAPH_AVX2
    if (set == instruction_set::avx2) found = avx2::kernels_of<Format>();
    if (set == instruction_set::avx512) found = avx512::kernels_of<Format>();
    if (set == instruction_set::avx512_vnni) found = avx512_vnni::kernels_of<Format>();
#endif
  });
  return found;
}

}  // namespace tgraph::cpu::detail
