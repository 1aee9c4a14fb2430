#pragma once

#include <tgraph/cpu/matmul/panel.hpp>
#include <tgraph/cpu/matmul/projection.hpp>

namespace tgraph::cpu::detail {

static_assert(prepared_input::rows_at_once == panel::rows);

TGRAPH_COMPILED_ONCE void prepared_input::prepare_row(const projection_input& input, int index, int token,
                                                      int offset) const {
  float* x = floats(index);
  for (int i = 0; i < columns_; ++i) x[i] = *input.x.at(token, offset + i);
  for (int i = columns_; i % 256 != 0; ++i) x[i] = 0;
  if (input.gain != nullptr) {
    const float scale = inverse_root_mean_square(x, columns_, input.epsilon);
    for (int i = 0; i < columns_; ++i) x[i] *= scale * input.gain[i];
  }
  if (count_ < least_panel_tokens) quantise_row(x, columns_, coded(index));
}

TGRAPH_COMPILED_ONCE void prepared_input::prepare(const projection_input& input) const {
  const auto [begin, end] = context_.share(count_);
  for (int token = begin; token < end; ++token) prepare_row(input, token, token, 0);
  context_.threads.sync();
}

TGRAPH_COMPILED_ONCE void prepared_input::multiply_by_panels(const matrix_view& matrix, range rows,
                                                             float* products) const {
  for (int i = 0; i < count_ * rows_at_once; ++i) products[i] = 0;
  const format_info& format = *find_format(matrix.format);
  panel weights;
  for (int first = 0; first < columns_; first += panel::columns) {
    const int count = lesser(panel::columns, columns_ - first);
    weights.fill(matrix.format,
                 matrix.data + rows.begin * row_bytes(matrix) + first / format.block_values * format.block_bytes,
                 row_bytes(matrix), rows.end - rows.begin, count);
    weights.multiply(floats(0) + first, bytes_each(columns_) / sizeof(float), count_, count, products);
  }
  for (int i = 0; i < count_ * rows_at_once; ++i) {
    if (const int row = rows.begin + i % rows_at_once; matrix.addend != nullptr && row < rows.end)
      products[i] += addend_of(matrix.addend, matrix.rows, i / rows_at_once)[row];
    products[i] *= matrix.scale;
    if (matrix.bias != nullptr) products[i] += matrix.bias[lesser(rows.begin + i % rows_at_once, rows.end - 1)];
  }
}

TGRAPH_COMPILED_ONCE void prepared_input::multiply(const matrix_view& matrix, range rows, float* products) const {
  if (count_ >= least_panel_tokens) return multiply_by_panels(matrix, rows, products);
  const row_kernels kernels(matrix.format);
  const std::size_t stride = row_bytes(matrix);
  const coded_row unpacked = coded_row::at(context_.own_scratch, columns_);
  for (int row = rows.begin; row < rows.end; ++row) {
    const byte* weights = matrix.data + row * stride;
    const float bias = matrix.bias != nullptr ? matrix.bias[row] : 0;
    if (kernels.unpack != nullptr && kernels.packed == nullptr) kernels.unpack(weights, columns_, unpacked);
    for (int token = 0; token < count_; ++token) {
      float product = kernels.floats != nullptr   ? kernels.floats(weights, floats(token), columns_)
                      : kernels.packed != nullptr ? kernels.packed(weights, coded(token), columns_)
                                                  : kernels.unpacked(unpacked, coded(token), columns_);
      if (matrix.addend != nullptr) product += addend_of(matrix.addend, matrix.rows, token)[row];
      products[token * rows_at_once + row - rows.begin] = bias + matrix.scale * product;
    }
  }
}

}  // namespace tgraph::cpu::detail
