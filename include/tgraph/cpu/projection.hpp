#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/cpu/panel.hpp>
#include <tgraph/stages/projection.hpp>

namespace tgraph::cpu::detail {

inline std::size_t row_bytes(const matrix_view& matrix) {
  const format_info& format = *find_format(matrix.format);
  return static_cast<std::size_t>(matrix.columns / format.block_values) * format.block_bytes;
}

inline float inverse_root_mean_square(const float* x, int size, float epsilon) {
  double squares = 0;
  for (int i = 0; i < size; ++i) squares += double{x[i]} * x[i];
  return static_cast<float>(1 / sqrt(squares / size + epsilon));
}

/// A projection's input after its norm, both as floats and as bytes, in the shared scratch.
class prepared_input {
 public:
  static constexpr int rows_at_once = panel::rows;
  static constexpr int least_panel_tokens = 9;

  static std::size_t bytes_each(int columns) {
    return coded_row::bytes(columns) + sizeof(float) * round_up(columns, 256) +
           64;  // Off the powers of two that share cache sets.
  }

  /// It has `count` rows, from row `first` of the scratch.
  prepared_input(const projection_input& input, const context& context, int first, int count)
      : context_(context), columns_(input.columns), first_(first), count_(count) {}

  /// The whole team calls it first.
  void prepare(const projection_input& input) const {
    const auto [begin, end] = context_.share(count_);
    for (int token = begin; token < end; ++token) prepare_row(input, token, token, 0);
    context_.team.sync();
  }

  /// Makes row `index` from a token's values, starting at `offset`.
  void prepare_row(const projection_input& input, int index, int token, int offset) const {
    float* x = floats(index);
    for (int i = 0; i < columns_; ++i) x[i] = *input.x.at(token, offset + i);
    for (int i = columns_; i % 256 != 0; ++i) x[i] = 0;
    if (input.gain != nullptr) {
      const float scale = inverse_root_mean_square(x, columns_, input.epsilon);
      for (int i = 0; i < columns_; ++i) x[i] *= scale * input.gain[i];
    }
    if (count_ < least_panel_tokens) quantise_row(x, columns_, coded(index));
  }

  /// Sets `products[token][row - rows.begin]`, with `rows_at_once` for each token.
  void multiply(const matrix_view& matrix, range rows, float* products) const {
    if (count_ >= least_panel_tokens) return multiply_by_panels(matrix, rows, products);
    const row_kernels kernels(matrix.format);
    const std::size_t stride = row_bytes(matrix);
    const coded_row unpacked = coded_row::at(context_.own_scratch, columns_);
    for (int row = rows.begin; row < rows.end; ++row) {
      const byte* weights = matrix.data + row * stride;
      const float bias = matrix.bias != nullptr ? matrix.bias[row] : 0;
      if (kernels.unpack != nullptr && kernels.packed == nullptr) kernels.unpack(weights, columns_, unpacked);
      for (int token = 0; token < count_; ++token)
        products[token * rows_at_once + row - rows.begin] =
            bias + (kernels.floats != nullptr   ? kernels.floats(weights, floats(token), columns_)
                    : kernels.packed != nullptr ? kernels.packed(weights, coded(token), columns_)
                                                : kernels.unpacked(unpacked, coded(token), columns_));
    }
  }

 private:
  void multiply_by_panels(const matrix_view& matrix, range rows, float* products) const {
    for (int i = 0; i < count_ * rows_at_once; ++i)
      products[i] = matrix.bias != nullptr ? matrix.bias[lesser(rows.begin + i % rows_at_once, rows.end - 1)] : 0;
    const format_info& format = *find_format(matrix.format);
    panel weights;
    for (int first = 0; first < columns_; first += panel::columns) {
      const int count = lesser(panel::columns, columns_ - first);
      weights.fill(matrix.format,
                   matrix.data + rows.begin * row_bytes(matrix) + first / format.block_values * format.block_bytes,
                   row_bytes(matrix), rows.end - rows.begin, count);
      weights.multiply(floats(0) + first, bytes_each(columns_) / sizeof(float), count_, count, products);
    }
  }

  byte* start(int token) const { return context_.shared_scratch + (first_ + token) * bytes_each(columns_); }
  coded_row coded(int token) const { return coded_row::at(start(token), columns_); }
  float* floats(int token) const { return reinterpret_cast<float*>(start(token) + coded_row::bytes(columns_)); }

  const context& context_;
  int columns_;
  int first_;
  int count_;
};

template <int = 0> [[gnu::noinline]] void prepare(const prepared_input& to, const projection_input& input) {
  to.prepare(input);
}
TGRAPH_PRECOMPILED(void prepare<>(const prepared_input&, const projection_input&));

template <int = 0>
[[gnu::noinline]] void multiply(const prepared_input& input, const matrix_view& weights, range rows, float* products) {
  input.multiply(weights, rows, products);
}
TGRAPH_PRECOMPILED(void multiply<>(const prepared_input&, const matrix_view&, range, float*));

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct body<Op> {
  using branches = typename parameters<Op>::branches;
  static constexpr int rows_at_once = prepared_input::rows_at_once;

  static scratch_size scratch(const parameters<Op>& stage, int tokens) {
    return {tokens * prepared_input::bytes_each(stage.input.columns),
            coded_row::bytes(stage.input.columns) + sizeof(float) * branches::most_matrices * rows_at_once * tokens};
  }

  static void run(const parameters<Op>& stage, const context& context) {
    const prepared_input input(stage.input, context, 0, context.tokens);
    prepare(input, stage.input);
    auto* products = reinterpret_cast<float*>(context.own_scratch + coded_row::bytes(stage.input.columns));
    const int each_matrix = rows_at_once * context.tokens;
    for (int branch = 0; branch < branches::count; ++branch) {
      const range mine = context.share(stage.rows_of(branch));
      for (int first = mine.begin; first < mine.end; first += rows_at_once) {
        const range rows{first, lesser(first + rows_at_once, mine.end)};
        for (int i = 0; i < branches::matrices_of(branch); ++i)
          multiply(input, stage.matrices[branches::first_matrix(branch) + i], rows, products + i * each_matrix);
        for (int token = 0; token < context.tokens; ++token)
          for (int row = rows.begin; row < rows.end; ++row)
            stage.outputs[branch].row(token)[row] =
                finish(stage, branch, token, row, products + token * rows_at_once + row - first, each_matrix);
      }
    }
  }

  /// A result, from products that are `stride` apart.
  static float finish(const parameters<Op>& stage, int branch, int token, int row, const float* first, int stride) {
    float products[branches::most_matrices] = {};
    float extras[branches::most_extras + 1] = {};
    for (int i = 0; i < branches::matrices_of(branch); ++i) products[i] = first[i * stride];
    for (int i = 0; i < branches::extras_of(branch); ++i)
      extras[i] = *stage.extras[branches::first_extra(branch) + i].at(token, row);
    return branches::finish(branch, products, extras);
  }
};

}  // namespace tgraph::cpu::detail
