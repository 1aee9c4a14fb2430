#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/route.hpp>
#include <tgraph/ops/rowwise.hpp>

#include <array>
#include <concepts>

namespace tgraph {

namespace ops {

/// The sum of the rows of `x`, each times its weight.
struct weighted_sum : rowwise {
  static constexpr const char* name = "weighted_sum";
  using signature = tensor(tensor weights, tensor x);
  static constexpr split shard(const splits& operands) { return multilinear_split(operands); }
  static shape result(const operand& weights, const operand& x) {
    require(weights.shape == shape{x.shape.rows}, weights.name, " should be one row of ", x.shape.rows,
            " values, as that is how many rows ", x.name, " has");
    return {x.shape.columns};
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto weights, auto x) {
    y.fill([&](auto i) {
      decltype(x(0, 0)) total = 0;
      for (int row = 0; row < x.rows; ++row) total += weights(0, row) * x(row, i);
      return total;
    });
  }
};

/// The projection `dense`, with each of a token's chosen experts as its matrices. The operands are the weights of the
/// sum if there is one, the choices or else those of `route`, and then those of `dense`.
struct expert_projection : op {
  static constexpr bool is_summed = false;
  static constexpr bool routes = false;
  static constexpr bool is_stacked = false;
  using router = void;
};

/// One with a row for each choice, which can still take in its `route`.
struct unrouted_experts : expert_projection {};

/// One that can also still take a norm.
struct bare_experts : unrouted_experts {};

/// Row `u` is matrix `chosen[u]` times `x`, or times row `u` of `x` if it has several, plus that expert's bias if they
/// have any. A choice may repeat, and one that is out of range means the nearest expert.
struct expert_matmul : bare_experts {
  static constexpr const char* name = "expert_matmul";
  static constexpr bool chooses_experts = true;
  using signature = tensor(tensor chosen, tensor x, experts weights);
  using dense = matmul;
  static constexpr split shard(const splits& operands) {
    return operands[0] == split::mirrored ? matmul::shard({{operands[1], operands[2]}, 2}) : split::illegal;
  }
  static shape result(const operand& chosen, const operand& x, const operand& weights) {
    const int used = chosen.shape.size();
    require(used <= most_experts_used, chosen.name, " names ", used, " experts, but a token can use at most ",
            most_experts_used);
    require(x.shape.rows == 1 || x.shape.rows == used, x.name, " has ", x.shape.rows, " rows, but ", used,
            " experts are chosen");
    require(x.shape.columns == weights.shape.columns, weights.name, " has rows of ", weights.shape.columns,
            " values, but its input has ", x.shape.columns);
    return {weights.shape.rows, used};
  }
};

/// Row `u` is matrix `u` times row `u` of `x`.
struct stacked_matmul : expert_projection {
  static constexpr const char* name = "stacked_matmul";
  static constexpr bool is_stacked = true;
  using signature = tensor(tensor x, experts weights);
  using dense = matmul;

  static constexpr split shard(const splits& operands) {
    return operands[0] == split::rows && operands[1] == split::matrices ? split::rows : op::shard(operands);
  }

  static shape result(const operand& x, const operand& weights) {
    require(x.shape.rows == weights.number, x.name, " has ", x.shape.rows, " rows, but ", weights.name, " has ",
            weights.number, " matrices");
    return expert_matmul::result({weights.name, {x.shape.rows}}, x, weights);
  }
};

template <std::derived_from<activation> Activation> struct gated_experts : bare_experts {
  static constexpr const char* name = "gated_expert_matmul";
  using dense = gated<Activation>;
};

template <std::derived_from<gated_unit> Unit> struct unit_experts : bare_experts {
  static constexpr const char* name = "gated_expert_matmul";
  using dense = both<Unit>;
};

template <std::derived_from<bare_experts> Experts> struct normed_experts : unrouted_experts {
  static constexpr const char* name = "normed_expert_matmul";
  using dense = normed<typename Experts::dense>;
};

/// It also writes the results of `route`, after its own.
template <std::derived_from<unrouted_experts> Experts, std::derived_from<any_route> Route = route>
struct routed_experts : expert_projection {
  static constexpr const char* name = "routed_expert_matmul";
  static constexpr bool routes = true;
  using router = Route;
  using dense = typename Experts::dense;
};

struct any_expert_sum : expert_projection {
  static constexpr bool is_summed = true;
};

/// The weighted sum of the experts' products, and then the epilogue of `Dense`.
template <std::derived_from<single_projection> Dense> struct expert_sum : any_expert_sum {
  static constexpr const char* name = "summed_expert_matmul";
  using dense = Dense;
};

}  // namespace ops

namespace detail {

template <std::derived_from<ops::expert_projection> Op> constexpr op_interface choice_interface() {
  if constexpr (Op::routes) {
    return interface_of<typename Op::router>;
  } else {
    return op_interface{}.take(role::activation, "chosen", Op::is_stacked ? 0 : 1);
  }
}

template <operation Op>
  requires std::derived_from<Op, ops::expert_projection>
struct interface_for<Op> {
  static constexpr op_interface value =
      op_interface{}
          .take(role::activation, "weights", Op::is_summed ? 1 : 0)
          .take(choice_interface<Op>())
          .take(projection_interface(Op::dense::is_normed, role::experts, typename Op::dense::branches{}))
          .give("y")
          .give("chosen", Op::routes ? 1 : 0)
          .give("weights", Op::routes ? 1 : 0);
};

}  // namespace detail

inline constexpr function<ops::weighted_sum> weighted_sum;

constexpr tensor stacked_matmul(experts weights, tensor_operand x) {
  return function<ops::stacked_matmul>{}(x, weights);
}

constexpr tensor expert_matmul(experts weights, tensor_operand chosen, tensor_operand x) {
  return function<ops::expert_matmul>{}(chosen, x, weights);
}

}  // namespace tgraph
