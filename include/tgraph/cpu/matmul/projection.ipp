#pragma once

#include <tgraph/cpu/matmul/kernels.hpp>
#include <tgraph/cpu/matmul/projection.hpp>

#include <algorithm>

// The scratch has every row's coded chunks, and then their floats.
namespace tgraph::cpu::detail {

static_assert(prepared_input::rows_at_once == weight_rows::most);

/// From so many tokens on, decoding the weights into a panel costs less than decoding them for each.
inline constexpr int least_coded_panel_tokens = 4;
inline constexpr int least_float_panel_tokens = 9;

inline std::size_t coded_bytes(int columns) { return sizeof(coded_chunk) * divide_up(columns, chunk_columns); }

/// Off the powers of two that share cache sets.
inline std::size_t float_stride(int columns) { return round_up(columns, chunk_columns) + 16; }

TGRAPH_COMPILED_ONCE std::size_t prepared_input::bytes_each(int columns) {
  return coded_bytes(columns) + sizeof(float) * float_stride(columns);
}

TGRAPH_COMPILED_ONCE byte* prepared_input::start() const {
  return context_.shared_scratch + first_ * bytes_each(columns_);
}

TGRAPH_COMPILED_ONCE void prepared_input::prepare_row(const projection_input& input, int index, int token,
                                                      int offset) const {
  const int columns = columns_;
  float* x = reinterpret_cast<float*>(start() + count_ * coded_bytes(columns)) + index * float_stride(columns);
  if (input.x.layout.is_dense())
    std::copy_n(input.x.at(token, offset), columns, x);
  else
    for (int i = 0; i < columns; ++i) x[i] = *input.x.at(token, offset + i);
  std::fill(x + columns, x + round_up(columns, chunk_columns), 0.0F);
  if (const float* gain = input.gain) {
    const float scale = inverse_root_mean_square(x, columns, input.epsilon);
    for (int i = 0; i < columns; ++i) x[i] *= scale * gain[i];
  }
  const auto quantise = quantiser();
  auto* coded = reinterpret_cast<coded_chunk*>(start()) + index;
  for (int column = 0; column < columns; column += chunk_columns, coded += count_) quantise(x + column, *coded);
}

TGRAPH_COMPILED_ONCE void prepared_input::prepare(const projection_input& input) const {
  const auto [begin, end] = context_.share(count_);
  for (int token = begin; token < end; ++token) prepare_row(input, token, token, 0);
  context_.threads.sync();
}

TGRAPH_COMPILED_ONCE void prepared_input::multiply(const matrix_view& matrix, range rows, float* products) const {
  const matmul_kernels kernels = kernels_for(matrix.format);
  const weight_rows weights(matrix.format, matrix.data + rows.begin * row_bytes(matrix), rows.end - rows.begin,
                            columns_);
  const coded_inputs coded{reinterpret_cast<const coded_chunk*>(start()), count_};
  const float_inputs floats{reinterpret_cast<const float*>(start() + count_ * coded_bytes(columns_)), count_,
                            float_stride(columns_)};

  const bool is_long = count_ >= least_float_panel_tokens;
  const bool has_coded_panels = kernels.coded_panels != nullptr && count_ >= least_coded_panel_tokens &&
                                !(is_long && context_.prefill_type == prefill_type::floating_point);
  std::fill_n(products, count_ * rows_at_once, 0.0F);
  if (has_coded_panels) {
    kernels.coded_panels(weights, coded, products);
  } else if (is_long) {
    kernels.float_panels(weights, floats, products);
  } else {
    for (int row = 0; row < weights.count; ++row)
      for (int token = 0; token < count_; ++token)
        products[token * rows_at_once + row] =
            kernels.float_dot != nullptr ? kernels.float_dot(weights.at(row, 0), floats.at(token, 0), columns_)
                                         : kernels.coded_dot(weights, row, coded, token);
  }

  if (matrix.addend == nullptr && matrix.scale == 1 && matrix.bias == nullptr) return;
  for (int token = 0; token < count_; ++token)
    for (int row = rows.begin; row < rows.end; ++row) {
      float& product = products[token * rows_at_once + row - rows.begin];
      if (matrix.addend != nullptr) product += addend_of(matrix.addend, matrix.rows, token)[row];
      product = matrix.scale * product + (matrix.bias != nullptr ? matrix.bias[row] : 0);
    }
}

}  // namespace tgraph::cpu::detail
