#pragma once

#include <tgraph/graph/op_table.hpp>
#include <tgraph/graph/wiring.hpp>

#include <array>
#include <string_view>
#include <type_traits>

namespace tgraph {

class builder;
struct pointwise;

/// A handle on a value of the graph being traced.
template <class Kind> struct [[nodiscard]] value {
  builder* graph;
  int id;
};

namespace kinds {
struct tensor;
struct matrix;
struct experts;
struct vector;
struct number;
struct angles;
struct cache;
struct state;
}  // namespace kinds

using tensor = value<kinds::tensor>;    ///< Floats for each token.
using matrix = value<kinds::matrix>;    ///< Weights in any format, with the scale and bias that the file has.
using experts = value<kinds::experts>;  ///< Matrices of one shape, of which each token uses a few.
using vector = value<kinds::vector>;    ///< Learned floats, the same for every token.
using number = value<kinds::number>;    ///< A setting, fixed when the model loads.
using angles = value<kinds::angles>;    ///< Rope's frequencies and scaling.
using cache = value<kinds::cache>;      ///< A row for each past token.
using state = value<kinds::state>;      ///< Floats that each sequence carries from token to token, zeros at first.

/// The parameter type of every op: it names a mismatch, and records the caller's line.
template <class Kind> struct operand_must_be {
  /// A vector or a number can stand for a tensor that is the same for every token.
  template <class Given>
  static constexpr bool accepts =
      std::is_same_v<Given, Kind> || (std::is_same_v<Kind, kinds::tensor> &&
                                      (std::is_same_v<Given, kinds::vector> || std::is_same_v<Given, kinds::number>));

  // NOLINTBEGIN(google-explicit-constructor)
  template <class Given>
    requires accepts<Given>
  constexpr operand_must_be(value<Given> given, int at = __builtin_LINE())
      : graph(given.graph), id(given.id), line(at) {}
  template <class Given> operand_must_be(value<Given> given, int at = 0) = delete;
  // NOLINTEND(google-explicit-constructor)

  builder* graph;
  int id;
  int line;
};

using tensor_operand = operand_must_be<kinds::tensor>;

namespace detail {
struct builder_access;
}

/// Gives a layer function its weights, settings and caches. They are bound by name when the model loads: in layer 3,
/// "attn_q" is the tensor "blk.3.attn_q.weight" or else "attn_q.weight". The same name gives the same value.
class builder {
 public:
  constexpr tgraph::matrix matrix(const char* name) { return {this, leaf({detail::role::matrix, name})}; }
  constexpr tgraph::experts experts(const char* name) { return {this, leaf({detail::role::experts, name})}; }
  constexpr tgraph::vector vector(const char* name) { return {this, leaf({detail::role::vector, name})}; }

  /// The setting `ARCHITECTURE.key`: one number, or an array with one for each layer.
  constexpr tgraph::number number(const char* key) { return {this, leaf({detail::role::number, key})}; }
  constexpr tgraph::number number(const char* key, double fallback) {
    return {this, leaf({detail::role::number, key, true, fallback})};
  }
  constexpr tgraph::number literal(double constant) { return number("", constant); }

  /// The settings under `ARCHITECTURE.prefix`: dimension_count, freq_base, scaling.type and so on.
  constexpr tgraph::angles angles(const char* prefix = "rope") { return {this, leaf({detail::role::angles, prefix})}; }

  /// Each layer has its own. It takes the shape of what is stored in it.
  constexpr tgraph::cache cache(const char* name) { return {this, leaf({detail::role::cache, name})}; }
  /// That of the layer whose number is the setting `owner`: this layer, or an earlier one.
  constexpr tgraph::cache cache(const char* name, const char* owner) {
    return {this, leaf({.role = detail::role::cache, .name = name, .owner = owner})};
  }
  constexpr tgraph::state state(const char* name) { return {this, leaf({detail::role::state, name})}; }

  /// What was last given to `pass_on` under this name, or what the layer whose number is the setting `owner` gave.
  constexpr tensor passed_on(const char* name, const char* owner = "") {
    return {this, leaf({.role = detail::role::activation, .name = name, .owner = owner})};
  }

 private:
  friend struct detail::builder_access;

  static constexpr bool taps_nothing(std::string_view /*name*/) { return false; }

  constexpr int leaf(const detail::slot& wanted) {
    for (int id = 0; id < wires_.slots.size; ++id) {
      const detail::slot& known = wires_.slots[id];
      if (known.role == wanted.role && std::string_view(known.name) == wanted.name &&
          known.has_default == wanted.has_default && known.default_number == wanted.default_number &&
          std::string_view(known.owner) == wanted.owner && known.producer == detail::none)
        return id;
    }
    return wires_.slots.push(wanted);
  }

  detail::wiring<detail::most_traced_ops, 2 * detail::most_traced_ops> wires_;
  detail::bounded_list<const char*, detail::most_traced_ops> keys_;
  bool has_overflowed_ = false;
  bool (*is_tapped_)(std::string_view name) = taps_nothing;
};

namespace detail {

struct builder_access {
  static constexpr auto& wires(builder& graph) { return graph.wires_; }
  static constexpr auto& keys(builder& graph) { return graph.keys_; }
  static constexpr auto& is_tapped(builder& graph) { return graph.is_tapped_; }
  static constexpr bool& has_overflowed(builder& graph) { return graph.has_overflowed_; }
};

template <class Result> inline constexpr int result_count = std::is_void_v<Result> ? 0 : 1;
template <std::size_t Count> inline constexpr int result_count<std::array<tensor, Count>> = Count;

/// Appends a node. An op without a result writes its last operand, which is a cache or a state.
template <operation Op, class Result> constexpr Result emit(builder& graph, node added) {
  auto& wires = builder_access::wires(graph);
  if (wires.nodes.size == most_traced_ops) {
    builder_access::has_overflowed(graph) = true;  // `traced` says so more clearly than a failure here could.
  } else {
    builder_access::keys(graph).push(enrolled<Op>::key);
    for (int i = 0; i < result_count<Result>; ++i) added.outputs.push(wires.slots.push({}));
    if (std::is_void_v<Result> || std::derived_from<Op, updates_state>)
      added.outputs.push(added.inputs[added.inputs.size - 1]);
    wires.add(added);
  }
  if constexpr (result_count<Result> > 1) {
    Result results{};
    for (int i = 0; i < result_count<Result>; ++i) results[i] = {&graph, added.outputs[i]};
    return results;
  } else if constexpr (result_count<Result> == 1) {
    return {&graph, added.outputs[0]};
  }
}

template <class Kind> using float_for = float;

template <class Op, class... Float>
concept applies_to = requires(Float... operands) { Op::apply(operands...); };

}  // namespace detail

/// The callable that adds `Op` to a graph: `inline constexpr tgraph::function<my_op> my_function;`
template <operation Op, class Signature = typename Op::signature> struct function;

template <operation Op, class Result, class First, class... Rest>
struct function<Op, Result(value<First>, value<Rest>...)> {
  static_assert(!std::is_base_of_v<pointwise, Op> || detail::applies_to<Op, float, detail::float_for<Rest>...>,
                "tgraph: a pointwise op needs a static apply that takes one float for each operand of its signature");

  constexpr Result operator()(operand_must_be<First> first, operand_must_be<Rest>... rest) const {
    return detail::emit<Op, Result>(*first.graph,
                                    {.inputs = {{first.id, rest.id...}, 1 + sizeof...(Rest)}, .line = first.line});
  }
};

namespace detail {

/// For an option that the caller may have left out.
constexpr number or_zero(builder& graph, number given) { return given.graph != nullptr ? given : graph.literal(0); }

template <class Kind> constexpr tensor or_constant(builder& graph, value<Kind> given, double constant) {
  return {&graph, given.graph != nullptr ? given.id : graph.literal(constant).id};
}

}  // namespace detail
}  // namespace tgraph
