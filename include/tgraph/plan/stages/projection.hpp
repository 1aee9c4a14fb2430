#pragma once

#include <tgraph/ops/matmul.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

/// Where each branch's operands start among a projection's.
template <class Branches> struct branch_table;

template <class... Branch> struct branch_table<type_list<Branch...>> {
  static constexpr int count = sizeof...(Branch);
  static constexpr int matrices = (Branch::matrices + ...);
  static constexpr int extras = (Branch::extras + ...);

  static constexpr int most_matrices = most_of(Branch::matrices...);
  static constexpr int most_extras = most_of(Branch::extras...);

  static TGRAPH_HOST_DEVICE constexpr int first_matrix(int branch) {
    int index = 0;
    int total = 0;
    return ((total += index++ < branch ? Branch::matrices : 0), ...);
  }
  static TGRAPH_HOST_DEVICE constexpr int first_extra(int branch) {
    int index = 0;
    int total = 0;
    return ((total += index++ < branch ? Branch::extras : 0), ...);
  }
  static TGRAPH_HOST_DEVICE constexpr int matrices_of(int branch) {
    return matrices == count * most_matrices ? most_matrices : first_matrix(branch + 1) - first_matrix(branch);
  }
  static TGRAPH_HOST_DEVICE constexpr int extras_of(int branch) {
    return extras == count * most_extras ? most_extras : first_extra(branch + 1) - first_extra(branch);
  }

  /// A branch's epilogue, from its products and its other operands.
  static TGRAPH_HOST_DEVICE float finish(int branch, const float* products, const float* others) {
    int index = 0;
    float result = 0;
    static_cast<void>(
        (((count == 1 || index++ == branch) && (result = evaluate<Branch>(products, others), true)) || ...));
    return result;
  }

 private:
  template <class One> static TGRAPH_HOST_DEVICE float evaluate(const float* products, const float* others) {
    float operands[One::matrices + One::extras];
    TGRAPH_UNROLL
    for (int i = 0; i < One::matrices + One::extras; ++i)
      operands[i] = i < One::matrices ? products[i] : others[i - One::matrices];
    return formula<typename One::epilogue>::evaluate(operands);
  }
};

/// What a projection does to its input, whatever follows.
struct projection_input {
  input_view x;
  const float* gain;  ///< Null without a norm.
  float epsilon;
  int columns;
};

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct parameters<Op> {
  using branches = branch_table<typename Op::branches>;

  projection_input input{};
  matrix_view matrices[branches::matrices]{};
  output_view outputs[branches::count]{};
  input_view extras[greater(branches::extras, 1)]{};

  parameters() = default;
  explicit parameters(const stage_operands& operands) {
    input.columns = operands["x"].shape.columns;
    input.x = operands.input("x");
    if constexpr (Op::is_normed) {
      input.gain = operands.vector("gain");
      input.epsilon = operands.number("epsilon");
    }
    for (int i = 0; i < branches::matrices; ++i) matrices[i] = operands.matrix({"matrix", i});
    for (int branch = 0; branch < branches::count; ++branch) {
      outputs[branch] = operands.output({"y", branch});
      for (int i = branches::first_extra(branch); i < branches::first_extra(branch + 1); ++i)
        extras[i] = operands.input({"extra", i}, operands.result({"y", branch}).shape);
    }
  }

  TGRAPH_HOST_DEVICE int rows_of(int branch) const { return matrices[branches::first_matrix(branch)].rows; }
};

}  // namespace tgraph::detail
