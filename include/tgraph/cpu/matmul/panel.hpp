#pragma once

#include <tgraph/cpu/matmul/dot.hpp>

namespace tgraph::cpu::detail {

/// A block of weights as floats, column after column. Decoding it once pays when many tokens pass through it.
struct alignas(64) panel {
  static constexpr int rows = 16;
  static constexpr int columns = 256;
  static constexpr int tokens_at_once = 6;  ///< Their sums fill AVX2's registers.

  float values[columns][rows];

  /// `start` is the first row's block at the panel's first column.
  void fill(format_id format, const byte* start, std::size_t row_bytes, int row_count, int column_count) {
    const auto unpack = row_kernels(format).unpack;
    for (int row = 0; row < rows; ++row) {
      const byte* from = start + lesser(row, row_count - 1) * row_bytes;
      if (unpack == nullptr) {
        formats::format_list<formats::f16, formats::bf16, formats::f32>::visit(format, [&]<class Format>(Format) {
          for (int column = 0; column < column_count; ++column)
            values[column][row] = formats::value_in_row<Format>(from, column);
        });
        continue;
      }
      alignas(4) byte scratch[columns / 16 * 24];
      const coded_row coded = coded_row::at(scratch, columns);
      unpack(from, column_count, coded);
      for (int column = 0; column < column_count; ++column)
        values[column][row] = coded.scales[column / 16] * coded.codes[column] + coded.offsets[column / 16];
    }
  }

  /// `sums[token][row] += x[token] . row`, for the first `count` columns.
  void multiply(const float* x, std::size_t x_stride, int tokens, int count, float* sums) const {
    int token = 0;
#ifdef TGRAPH_AVX2
    if (has_avx2()) {
      for (; token + tokens_at_once <= tokens; token += tokens_at_once)
        multiply_with_avx2<tokens_at_once>(x + token * x_stride, x_stride, count, sums + token * rows);
      for (; token < tokens; ++token) multiply_with_avx2<1>(x + token * x_stride, x_stride, count, sums + token * rows);
    }
#endif
    for (; token < tokens; ++token)
      for (int column = 0; column < count; ++column)
        for (int row = 0; row < rows; ++row)
          sums[token * rows + row] += values[column][row] * x[token * x_stride + column];
  }

 private:
#ifdef TGRAPH_AVX2
  template <int Tokens>
  TGRAPH_AVX2 void multiply_with_avx2(const float* x, std::size_t x_stride, int count, float* sums) const {
    __m256 totals[2 * Tokens];
    for (int i = 0; i < 2 * Tokens; ++i) totals[i] = _mm256_setzero_ps();
    for (int column = 0; column < count; ++column) {
      const __m256 weights[] = {_mm256_load_ps(values[column]), _mm256_load_ps(values[column] + 8)};
      for (int i = 0; i < 2 * Tokens; ++i)
        totals[i] = _mm256_fmadd_ps(weights[i % 2], _mm256_set1_ps(x[i / 2 * x_stride + column]), totals[i]);
    }
    for (int i = 0; i < 2 * Tokens; ++i)
      _mm256_storeu_ps(sums + 8 * i, _mm256_add_ps(totals[i], _mm256_loadu_ps(sums + 8 * i)));
  }
#endif
};

}  // namespace tgraph::cpu::detail
