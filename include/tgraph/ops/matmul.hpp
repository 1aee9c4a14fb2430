#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/builder.hpp>
#include <tgraph/ops/pointwise.hpp>

#include <concepts>

namespace tgraph {
namespace detail {

/// One result of a projection: a formula whose first `Matrices` operands are products with the projection's input.
template <int Matrices, std::derived_from<pointwise> Formula> struct branch {
  static constexpr int matrices = Matrices;
  static constexpr int extras = formula<Formula>::arity - Matrices;
  using epilogue = Formula;
};

}  // namespace detail

namespace ops {

/// Matmuls of one input, with whatever was fused around them. Back ends need only `is_normed` and `branches`.
/// The operands are the input, the norm's gain and epsilon if there is one, and then each branch's.
struct projection : op, detail::projects {
  static constexpr bool is_normed = false;
};

/// A projection without a norm, which can still join its siblings.
struct bare_projection : projection {};

/// A projection with one result, which can still take an epilogue.
struct single_projection : bare_projection {};

template <int Matrices, std::derived_from<pointwise> Formula> struct projection_of : single_projection {
  using branch = detail::branch<Matrices, Formula>;
  using branches = detail::type_list<branch>;
};

/// `y[o] = weights[o, :] . x`, plus the matrix's bias if it has one.
struct matmul : projection_of<1, detail::identity> {
  static constexpr const char* name = "matmul";
  using signature = tensor(tensor x, matrix weights);

  static constexpr split shard(const splits& operands) {
    if (operands[0] == split::mirrored && operands[1] == split::rows) return split::columns;
    return operands[0] == split::columns && operands[1] == split::columns ? split::partial : op::shard(operands);
  }
  static shape result(const operand& x, const operand& weights) {
    require(x.shape.rows == 1, x.name, " has ", x.shape.rows, " rows for each token; merge them first");
    require(x.shape.columns == weights.shape.columns, weights.name, " has rows of ", weights.shape.columns,
            " values, but its input has ", x.shape.columns);
    return {weights.shape.rows};
  }
};

/// `Activation(gate x) * (up x)`
template <std::derived_from<activation> Activation> struct gated : projection_of<2, chain<multiply, 0, Activation>> {
  static constexpr const char* name = "gated_matmul";
};

/// `Unit(gate x, up x)`
template <std::derived_from<gated_unit> Unit> struct both : projection_of<2, Unit> {
  static constexpr const char* name = "gated_matmul";
};

/// `Epilogue` with its operand `Position` computed by `Projection`.
template <std::derived_from<single_projection> Projection, std::derived_from<pointwise> Epilogue, int Position = 0>
struct then
    : projection_of<Projection::branch::matrices, chain<Epilogue, Position, typename Projection::branch::epilogue>> {
  static constexpr const char* name = "matmul_with_epilogue";
};

template <std::derived_from<single_projection>... Projection> struct together : bare_projection {
  static constexpr const char* name = "matmuls";
  using branches = detail::type_list<typename Projection::branch...>;
};

/// `Projection` of an RMS-normalised input.
template <std::derived_from<bare_projection> Projection> struct normed : projection {
  static constexpr const char* name = "normed_matmul";
  static constexpr bool is_normed = true;
  using branches = typename Projection::branches;
};

}  // namespace ops

namespace detail {

template <class... Branch>
constexpr op_interface projection_interface(bool is_normed, role weights, type_list<Branch...> /*all*/) {
  op_interface whole;
  whole.take(role::activation, "x");
  if (is_normed) whole.take(role::vector, "gain").take(role::number, "epsilon");
  (whole.take(weights, "matrix", Branch::matrices).take(role::activation, "extra", Branch::extras).give("y"), ...);
  return whole;
}

template <operation Op>
  requires std::derived_from<Op, ops::projection>
struct interface_for<Op> {
  static constexpr op_interface value = projection_interface(Op::is_normed, role::matrix, typename Op::branches{});
};

}  // namespace detail

template <std::same_as<matrix> Matrix> constexpr tensor operator*(Matrix weights, tensor_operand x) {
  return function<ops::matmul>{}(x, weights);
}

}  // namespace tgraph
