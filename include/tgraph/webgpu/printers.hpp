#pragma once

#include <tgraph/ops/norm_then.hpp>
#include <tgraph/webgpu/symbols.hpp>

#include <functional>
#include <span>
#include <vector>

// Pointwise and row-wise ops, run on symbols, with their types erased.
namespace tgraph::webgpu::detail {

using namespace tgraph::detail;  // NOLINT(google-build-using-namespace)

using formula_printer = real (*)(const real* operands);

/// Null if its `apply` takes only floats.
template <std::derived_from<pointwise> Op> constexpr formula_printer printer_of() {
  if constexpr (formula<Op>::is_generic) {
    return [](const real* operands) { return formula<Op>::evaluate(operands); };
  } else {
    return nullptr;
  }
}

using row_values = std::function<real(const integer&)>;

/// An operand of a `rowwise` op.
struct printed_operand {
  int rows;
  int columns;
  std::function<real(const integer&, const integer&)> read;

  real operator()(const integer& row, const integer& column) const { return read(row, column); }
};

/// The `y` of its `compute`.
struct printed_row {
  integer row;
  int columns;
  std::function<real(int, const row_values&)> sum;
  std::function<real(int, const row_values&)> max;
  std::function<void(const row_values&)> fill;
  std::function<void(const integer&, const real&)> set;
};

using rows_printer = void (*)(const printed_row& y, std::span<const printed_operand> operands);

/// Has `print`, a `rows_printer`, if the op is generic.
template <operation Op> struct printed_rows {};

template <class Op>
concept prints_rows = requires { &printed_rows<Op>::print; };

template <operation Op>
  requires std::derived_from<Op, makes_rows> && Op::is_generic
struct printed_rows<Op> {
  static void print(const printed_row& y, std::span<const printed_operand> x) {
    [&]<int... Index>(indices<Index...> /*all*/) {
      Op::compute(y, x[Index]...);
    }(indices_below<signature_arity<typename Op::signature>>);
  }
};

void print_pointwise_rows(formula_printer formula, const printed_row& y, std::span<const printed_operand> operands);

template <operation Op>
  requires std::derived_from<Op, pointwise> && formula<Op>::is_generic
struct printed_rows<Op> {
  static void print(const printed_row& y, std::span<const printed_operand> x) {
    print_pointwise_rows(printer_of<Op>(), y, x);
  }
};

/// The first `own` operands are the norm's, and its result is the operand `position` of `outer`.
void print_norm_then(rows_printer norm, int own, rows_printer outer, int position, const printed_row& y,
                     std::span<const printed_operand> operands);

template <class Norm, class Outer, int Position>
  requires prints_rows<Norm> && prints_rows<Outer>
struct printed_rows<ops::norm_then<Norm, Outer, Position>> {
  static void print(const printed_row& y, std::span<const printed_operand> x) {
    print_norm_then(printed_rows<Norm>::print, signature_arity<typename Norm::signature>, printed_rows<Outer>::print,
                    Position, y, x);
  }
};

}  // namespace tgraph::webgpu::detail
