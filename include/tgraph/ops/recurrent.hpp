#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/split_rules.hpp>
#include <tgraph/ops/matmul.hpp>
#include <tgraph/ops/rowwise.hpp>

#include <array>
#include <concepts>

namespace tgraph {

inline constexpr int most_snapshots = 16;
inline constexpr int widest_convolution = 16;
inline constexpr int largest_delta_head = 128;

namespace ops {

/// Makes `x` what its sequence carries on. The last few tokens' are kept, so that the sequence can go back.
struct store_state : op {
  static constexpr const char* name = "store_state";
  using signature = void(tensor x, state to);
  static constexpr std::array operand_names{"x", "state"};
  static constexpr split shard(const splits& operands) { return detail::heads_split(operands, {0}); }
  static shape result(const operand& x, const operand& /*to*/) { return x.shape; }
  static detail::state_size keeps(const operand& x, const operand& to) {
    return {x.shape.size(), static_cast<int>(to.number)};
  }
};

struct any_convolution : op, detail::updates_state {};

/// A convolution into which nothing has been fused.
struct bare_convolution : any_convolution {};

/// Each value of `x` alone, over its last `W` tokens, and then `Activation`. `kernel` has a row of `W` for each value.
///
///     y[c] = sum(kernel[c][w] * (x[c] of W - 1 - w tokens ago))
template <std::derived_from<activation> Activation = detail::identity>
struct convolution : std::conditional_t<std::same_as<Activation, detail::identity>, bare_convolution, any_convolution> {
  using activation_type = Activation;
  static constexpr const char* name = "convolution";
  using signature = tensor(tensor x, vector kernel, state history);
  static constexpr std::array operand_names{"x", "kernel", "history"};
  static constexpr split shard(const splits& operands) { return common_split(operands); }
  static shape result(const operand& x, const operand& kernel, const operand& /*history*/) {
    require(kernel.shape.rows == x.shape.size(), kernel.name, " has ", kernel.shape.rows, " rows, but ", x.name,
            " has ", x.shape.size(), " values");
    require(kernel.shape.columns <= widest_convolution, kernel.name, " spans ", kernel.shape.columns,
            " tokens, but at most ", widest_convolution, " are supported");
    return x.shape;
  }
  /// With this much to spare, a short step writes no slot that it also reads.
  static detail::state_size keeps(const operand& x, const operand& kernel, const operand& /*history*/) {
    return {x.shape.size(), kernel.shape.columns - 1 + most_snapshots, kernel.shape.columns - 1};
  }
};

struct any_unit_convolution : op {};

/// `l2_norm(convolution)`, with the operands in that order.
template <std::derived_from<activation> Activation> struct unit_convolution : any_unit_convolution {
  using activation_type = Activation;
  static constexpr const char* name = "unit_convolution";
};

struct any_gated_convolution : op {};

/// `convolution * gate`, with the operands in that order.
template <std::derived_from<activation> Activation> struct gated_convolution : any_gated_convolution {
  using activation_type = Activation;
  static constexpr const char* name = "gated_convolution";
};

template <class T>
concept convolves = std::derived_from<T, any_convolution> || std::derived_from<T, any_unit_convolution> ||
                    std::derived_from<T, any_gated_convolution>;

/// Each value head has a matrix `M`, with a row for each value and a column for each key. For each token in turn:
///
///     M[j][i] *= exp(gates[i])
///     M[j][i] += beta * (values - M keys)[j] * keys[i]
///     y        = M queries / sqrt(head size)
///
/// It only reads `initial`. Its second result is the matrices after each token, for the last `snapshots` tokens that
/// a sequence has in the step, and zeros for the others.
struct gated_delta_net : op {
  static constexpr const char* name = "gated_delta_net";
  using signature = std::array<tensor, 2>(tensor queries, tensor keys, tensor values, tensor gates, tensor beta,
                                          state initial, number snapshots, number is_grouped);
  static constexpr std::array operand_names{"queries", "keys",    "values",    "gates",
                                            "beta",    "initial", "snapshots", "is_grouped"};
  static constexpr std::array result_names{"y", "snapshots"};
  static constexpr split shard(const splits& operands) { return detail::heads_split(operands, {3, 4}); }
  static std::array<shape, 2> result(const operand& queries, const operand& keys, const operand& values,
                                     const operand& gates, const operand& beta, const operand& initial,
                                     const operand& snapshots, const operand& /*is_grouped*/) {
    const auto [size, heads] = values.shape;
    require(size <= largest_delta_head && size % 16 == 0, "heads of ", size,
            " values are not supported: the size must be a multiple of 16, up to ", largest_delta_head);
    require(heads <= 4096, values.name, " has ", heads, " heads, but at most 4096 are supported");
    require(queries.shape == keys.shape, "there are ", queries.shape.rows, " query heads of ", queries.shape.columns,
            " but ", keys.shape.rows, " key heads of ", keys.shape.columns);
    require(keys.shape.columns == size && heads % keys.shape.rows == 0, heads, " value heads of ", size,
            " cannot share ", keys.shape.rows, " key heads of ", keys.shape.columns);
    require(gates.shape.size() == heads || gates.shape == values.shape, gates.name, " has ", gates.shape.size(),
            " values, but should have one, or a row of ", size, ", for each of ", heads, " value heads");
    require(beta.shape.size() == heads, beta.name, " has ", beta.shape.size(), " values, but there are ", heads,
            " value heads");
    if (snapshots.number != 0) snapshots.whole_number(static_cast<int>(initial.number), most_snapshots);
    return {values.shape, shape{size, size * heads}};
  }
  static detail::state_size keeps(const operand& /*queries*/, const operand& /*keys*/, const operand& values,
                                  const operand& /*gates*/, const operand& /*beta*/, const operand& initial,
                                  const operand& /*snapshots*/, const operand& /*is_grouped*/) {
    return {values.shape.columns * values.shape.size(), static_cast<int>(initial.number)};
  }
};

/// A delta net that writes its snapshots straight into the state that is its last operand.
struct stored_delta_net : op {
  static constexpr const char* name = "stored_delta_net";
};

/// `rms_norm(x) * gate`. A constant gate may have one row or one column.
struct gated_norm : rowwise {
  static constexpr const char* name = "gated_norm";
  using signature = tensor(tensor x, vector gain, number epsilon, tensor gate);
  static constexpr std::array operand_names{"x", "gain", "epsilon", "gate"};

  static shape result(const operand& x, const operand& /*gain*/, const operand& /*epsilon*/, const operand& /*gate*/) {
    return x.shape;
  }
  static constexpr bool is_generic = true;
  static TGRAPH_HOST_DEVICE void compute(auto& y, auto x, auto gain, auto epsilon, auto gate) {
    const auto scale =
        1 / sqrtf(y.sum(x.columns, [&](auto i) { return x(y.row, i) * x(y.row, i); }) / x.columns + epsilon(0, 0));
    const auto gate_row = gate.rows == 1 ? 0 : y.row;
    y.fill([&](auto i) { return x(y.row, i) * scale * gain(0, i) * gate(gate_row, gate.columns == 1 ? 0 : i); });
  }
};

/// For short steps, all that is between a delta net's projections:
///
///     gated_norm(stored_delta_net(unit_convolution, unit_convolution, convolution, ...), ...)
///
/// The operands are in the order that this names them.
template <std::derived_from<any_unit_convolution> Queries, std::derived_from<any_unit_convolution> Keys,
          std::derived_from<any_convolution> Values>
struct delta_mixer : op {
  static constexpr const char* name = "delta_mixer";
};

}  // namespace ops

namespace detail {

template <class Activation> struct interface_for<ops::unit_convolution<Activation>> {
  static constexpr op_interface value = op_interface{interface_of<ops::convolution<>>}.take(role::number, "epsilon");
};

template <class Activation> struct interface_for<ops::gated_convolution<Activation>> {
  static constexpr op_interface value = op_interface{interface_of<ops::convolution<>>}.take(role::activation, "gate");
};

template <> struct interface_for<ops::stored_delta_net> {
  static constexpr op_interface value =
      op_interface{}.take(interface_of<ops::gated_delta_net>).take(role::state, "stored").give("y");
};

template <class Queries, class Keys, class Values> struct interface_for<ops::delta_mixer<Queries, Keys, Values>> {
  static constexpr op_interface value = op_interface{}
                                            .take(interface_of<Queries>, {.scope = "queries"})
                                            .take(interface_of<Keys>, {.scope = "keys"})
                                            .take(interface_of<Values>, {.scope = "values"})
                                            .take(interface_of<ops::stored_delta_net>, {.skipped = 3})
                                            .take(interface_of<ops::gated_norm>, {.skipped = 1})
                                            .give("y");
};

}  // namespace detail

/// A number that is left out, or is 0 when the model loads, has the meaning after its colon.
struct delta_net_options {
  number snapshots{};   ///< 0: `options::snapshots`, which is also the least allowed.
  number is_grouped{};  ///< Neighbouring value heads share a key head. 0: value head `h` has key head `h % key heads`.
};

constexpr void store(state to, tensor_operand x) { function<ops::store_state>{}(x, to); }

inline constexpr function<ops::convolution<>> convolve;

/// `const auto [y, snapshots] = gated_delta_net(..., carried); store(carried, merge(snapshots));`
constexpr std::array<tensor, 2> gated_delta_net(tensor_operand queries, tensor_operand keys, tensor_operand values,
                                                tensor_operand gates, tensor_operand beta, state initial,
                                                const delta_net_options& options = {}) {
  builder& graph = *queries.graph;
  return function<ops::gated_delta_net>{}(queries, keys, values, gates, beta, initial,
                                          detail::or_zero(graph, options.snapshots),
                                          detail::or_zero(graph, options.is_grouped));
}

}  // namespace tgraph
