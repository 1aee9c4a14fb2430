#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/interface.hpp>
#include <tgraph/graph/split_rules.hpp>

#include <concepts>
#include <initializer_list>

namespace tgraph {
namespace detail {

/// Tensors must agree exactly. A constant may instead have one row, one column or both, and is then repeated.
inline shape common_shape(std::initializer_list<const operand*> operands) {
  const operand* widest = *operands.begin();
  for (const operand* each : operands)
    if (widest->is_constant && (!each->is_constant || each->shape.size() > widest->shape.size())) widest = each;
  const shape result = widest->shape;
  for (const operand* each : operands) {
    const auto [columns, rows] = each->shape;
    const bool repeats = (columns == 1 || columns == result.columns) && (rows == 1 || rows == result.rows);
    require(each->is_constant ? repeats : each->shape == result, each->name, " is ", columns, " by ", rows, ", but ",
            widest->name, " is ", result.columns, " by ", result.rows);
  }
  return result;
}

}  // namespace detail

/// What formulas compute with: a float, or a symbol that prints the formula into a shader.
template <class T>
concept scalar = std::floating_point<T> || requires { requires T::is_symbol; };

/// The base of ops that treat each element alone. One more member makes such an op run, and fuse, everywhere:
///
///     template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x, T y);  // one for each operand
///
/// With plain floats in place of `T`, it runs everywhere but on WebGPU.
struct pointwise : op {
  static constexpr split shard(const splits& operands) { return common_split(operands); }
  template <std::same_as<operand>... Operand> static shape result(const Operand&... operands) {
    return detail::common_shape({&operands...});
  }
};

/// A pointwise op of one operand. It can be the gate of a gated matmul.
struct activation : pointwise {
  using signature = tensor(tensor);
};

/// A pointwise op of a gate and a value, such as a SwiGLU that clamps both. The two products fuse with it. Its
/// signature may go on with numbers.
struct gated_unit : pointwise {
  using signature = tensor(tensor gate, tensor up);
};

namespace ops {

struct add : pointwise, commutative, detail::sums_operands {
  static constexpr const char* name = "add";
  using signature = tensor(tensor, tensor);
  static constexpr split shard(const splits& operands) {
    return operands.count(split::partial) == 2 ? split::partial : common_split(operands);
  }
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T a, T b) { return a + b; }
};

struct subtract : pointwise, detail::sums_operands {
  static constexpr const char* name = "subtract";
  using signature = tensor(tensor, tensor);
  static constexpr split shard(const splits& operands) { return add::shard(operands); }
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T a, T b) { return a - b; }
};

struct multiply : pointwise, commutative {
  static constexpr const char* name = "multiply";
  using signature = tensor(tensor, tensor);
  static constexpr split shard(const splits& operands) { return multilinear_split(operands); }
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T a, T b) { return a * b; }
};

/// `x * factor + bias`
struct scale : pointwise {
  static constexpr const char* name = "scale";
  using signature = tensor(tensor, number, number);
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x, T factor, T bias) { return x * factor + bias; }
};

/// `Outer` with its operand `Position` computed by `Inner`. Inner's operands come first.
template <std::derived_from<pointwise> Outer, int Position, std::derived_from<pointwise> Inner>
struct chain : pointwise {
  static constexpr const char* name = "chain";
};

}  // namespace ops

namespace detail {

struct identity : activation {
  static constexpr const char* name = "identity";
  template <scalar T> static TGRAPH_HOST_DEVICE T apply(T x) { return x; }
};

struct apply_facts {
  int arity;
  bool is_generic;
};

/// nvcc cannot name an instance of a template `apply`, so calls are tried. Only a generic one makes doubles of doubles.
template <class Op, std::same_as<double>... Operand> constexpr apply_facts facts_of_apply() {
  if constexpr (applies_to<Op, Operand...>) {
    return {sizeof...(Operand), std::same_as<decltype(Op::apply(Operand{}...)), double>};
  } else if constexpr (sizeof...(Operand) < 32) {
    return facts_of_apply<Op, Operand..., double>();
  } else {
    return {1, false};  // `function` reports it.
  }
}

/// Evaluates a pointwise op, fused or not, on an array with a value for each operand.
template <std::derived_from<pointwise> Op> struct formula {
  static constexpr bool is_generic = facts_of_apply<Op>().is_generic;
  static constexpr int arity = facts_of_apply<Op>().arity;

  template <scalar T> static TGRAPH_HOST_DEVICE T evaluate(const T* operands) {
    return spread(operands, std::make_integer_sequence<int, arity>{});
  }
  template <scalar T, int... Index> static TGRAPH_HOST_DEVICE T spread(const T* operands, indices<Index...> /*all*/) {
    return Op::apply(operands[Index]...);
  }
};

template <class Outer, int Position, class Inner> struct formula<ops::chain<Outer, Position, Inner>> {
  static constexpr bool is_generic = formula<Inner>::is_generic && formula<Outer>::is_generic;
  static constexpr int arity = formula<Inner>::arity + formula<Outer>::arity - 1;

  template <scalar T> static TGRAPH_HOST_DEVICE T evaluate(const T* operands) {
    T outer[formula<Outer>::arity];
    TGRAPH_UNROLL
    for (int i = 0; i < formula<Outer>::arity; ++i)
      outer[i] =
          i == Position ? formula<Inner>::evaluate(operands) : operands[formula<Inner>::arity + i - (i > Position)];
    return formula<Outer>::evaluate(outer);
  }
};

template <operation Op>
  requires std::derived_from<Op, pointwise>
struct interface_for<Op> {
  static constexpr op_interface value = op_interface{}.take(role::activation, "x", formula<Op>::arity).give("y");
};

}  // namespace detail

constexpr tensor operator+(tensor_operand a, tensor_operand b) { return function<ops::add>{}(a, b); }
constexpr tensor operator-(tensor_operand a, tensor_operand b) { return function<ops::subtract>{}(a, b); }
constexpr tensor operator*(tensor_operand a, tensor_operand b) { return function<ops::multiply>{}(a, b); }
constexpr tensor operator+(tensor_operand a, double b) { return a + a.graph->literal(b); }
constexpr tensor operator*(tensor_operand a, double b) { return a * a.graph->literal(b); }
inline constexpr function<ops::scale> scale;

}  // namespace tgraph
