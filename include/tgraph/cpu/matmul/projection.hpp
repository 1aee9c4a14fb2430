#pragma once

#include <tgraph/cpu/context.hpp>
#include <tgraph/plan/stages/projection.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph::cpu::detail {

inline std::size_t row_bytes(const matrix_view& matrix) {
  const format_info& format = *find_format(matrix.format);
  return static_cast<std::size_t>(matrix.columns / format.block_values) * format.block_bytes;
}

inline float inverse_root_mean_square(const float* x, int size, float epsilon) {
  constexpr int lanes = 8;  // Separate sums vectorise.
  double sums[lanes] = {};
  int done = 0;
  for (; done + lanes <= size; done += lanes)
    for (int i = 0; i < lanes; ++i) sums[i] += double{x[done + i]} * x[done + i];
  double squares = 0;
  for (; done < size; ++done) squares += double{x[done]} * x[done];
  for (const double sum : sums) squares += sum;
  return static_cast<float>(1 / sqrt(squares / size + epsilon));
}

/// A projection's input after its norm, both as floats and as bytes, in the shared scratch.
class prepared_input {
 public:
  /// So many rows share each pass over the inputs.
  static constexpr int rows_at_once = 64;

  TGRAPH_COMPILED_ONCE static std::size_t bytes_each(int columns);

  /// It has `count` rows, from row `first` of the scratch.
  prepared_input(const projection_input& input, const context& context, int first, int count)
      : context_(context), columns_(input.columns), first_(first), count_(count) {}

  /// Every thread calls it first.
  TGRAPH_COMPILED_ONCE void prepare(const projection_input& input) const;

  /// Makes row `index` from a token's values, starting at `offset`.
  TGRAPH_COMPILED_ONCE void prepare_row(const projection_input& input, int index, int token, int offset) const;

  /// Sets `products[token][row - rows.begin]`, with `rows_at_once` for each token.
  TGRAPH_COMPILED_ONCE void multiply(const matrix_view& matrix, range rows, float* products) const;

 private:
  TGRAPH_COMPILED_ONCE byte* start() const;

  const context& context_;
  int columns_;
  int first_;
  int count_;
};

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct body<Op> {
  using branches = typename parameters<Op>::branches;
  static constexpr int rows_at_once = prepared_input::rows_at_once;

  static scratch_size scratch(const parameters<Op>& stage, int tokens) {
    return {tokens * prepared_input::bytes_each(stage.input.columns),
            sizeof(float) * branches::most_matrices * rows_at_once * tokens};
  }

  static void run(const parameters<Op>& stage, const context& context) {
    const prepared_input input(stage.input, context, 0, context.tokens);
    input.prepare(stage.input);
    auto* products = reinterpret_cast<float*>(context.own_scratch);
    const int each_matrix = rows_at_once * context.tokens;
    for (int branch = 0; branch < branches::count; ++branch) {
      const range mine = context.share(stage.rows_of(branch));
      for (int first = mine.begin; first < mine.end; first += rows_at_once) {
        const range rows{first, lesser(first + rows_at_once, mine.end)};
        for (int i = 0; i < branches::matrices_of(branch); ++i)
          input.multiply(stage.matrices[branches::first_matrix(branch) + i], rows, products + i * each_matrix);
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

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cpu/matmul/projection.ipp>
#endif
