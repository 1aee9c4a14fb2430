#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/graph/interface.hpp>
#include <tgraph/graph/op_table.hpp>

#include <boost/hana/tuple.hpp>
#include <boost/hana/type.hpp>

#include <span>
#include <string>

namespace tgraph::detail {

namespace hana = boost::hana;

/// The stages to run, in order. Their types hold no names, ids, sizes or formats, so models share kernels.
template <graph Graph> struct stage_types {
  static constexpr auto nodes = [] {
    bounded_list<int, Graph::wires.order.size + 1> launched;
    for (const int id : Graph::wires.order)
      if (!Graph::ops::template is<reinterprets>[id]) launched.push(id);
    return launched;
  }();

  template <int... Index> static auto pick(indices<Index...>) -> hana::tuple<hana::type<op_at<Graph, nodes[Index]>>...>;
  static constexpr decltype(pick(indices_below<nodes.size>)) stages{};
};

template <class Signature> inline constexpr int signature_arity = 0;
template <class Result, class... Operand> inline constexpr int signature_arity<Result(Operand...)> = sizeof...(Operand);

/// What the runtime knows of an op once its type is erased.
struct op_facts {
  using shape_rule = void (*)(const operand* const*, shape* results);
  using state_rule = state_size (*)(const operand* const*);

  using selection_rule = selection (*)(const operand* const*);

  const char* name = "";
  bool reinterprets = false;
  bool indexes_by_token = false;
  bool indexes_by_position = false;
  bool sees_ahead = false;  ///< A token's result depends on later tokens.
  bool is_pointwise = false;
  bool projects = false;
  bool joins_ranks = false;
  bool counts_once = false;
  bool is_tap = false;
  bool is_fed = false;           ///< Its result comes from the caller, with each token.
  bool chooses_experts = false;  ///< A token reads only some matrices of its stack.
  shape_rule result = nullptr;   ///< Null for an op that only rules produce.
  selection_rule select = nullptr;
  state_rule keeps = nullptr;
  int window_operand = none;  ///< The number that bounds how far back the op reads its caches.
  int keys_operand = none;    ///< A cache that it only multiplies by queries.
  bool (*reads_whole)(int place, const operand* const*) = nullptr;  ///< The exceptions to that.
  int ratio_operand = none;  ///< The number of tokens for each row of the cache that it writes.
  const op_interface* interface = nullptr;
};

template <operation Op, int... Index> constexpr void erase_rules(op_facts& facts, indices<Index...> /*operands*/) {
  facts.result = [](const operand* const* operands, shape* results) {
    if constexpr (const auto found = Op::result(*operands[Index]...); std::same_as<decltype(found), const shape>) {
      *results = found;
    } else {
      for (const shape each : found) *results++ = each;
    }
  };
  if constexpr (requires { &Op::keeps; })
    facts.keeps = [](const operand* const* operands) { return Op::keeps(*operands[Index]...); };
  if constexpr (requires { &Op::select; })
    facts.select = [](const operand* const* operands) { return Op::select(*operands[Index]...); };
}

template <operation Op> constexpr op_facts facts_of() {
  op_facts facts{Op::name, std::derived_from<Op, reinterprets>, std::derived_from<Op, indexes_by_token>};
  facts.indexes_by_position = std::derived_from<Op, indexes_by_position>;
  facts.sees_ahead = requires { requires Op::sees_ahead; };
  facts.is_pointwise = std::is_base_of_v<pointwise, Op>;
  facts.projects = std::derived_from<Op, projects>;
  facts.joins_ranks = std::derived_from<Op, joins_ranks>;
  facts.counts_once = std::derived_from<Op, counts_once>;
  facts.is_tap = requires { requires Op::is_tap; };
  facts.is_fed = requires { requires Op::is_fed; };
  facts.chooses_experts = requires { requires Op::chooses_experts; };
  if constexpr (requires { typename Op::signature; })
    erase_rules<Op>(facts, indices_below<signature_arity<typename Op::signature>>);
  if constexpr (requires { Op::window_operand; }) facts.window_operand = Op::window_operand;
  if constexpr (requires { Op::keys_operand; }) facts.keys_operand = Op::keys_operand;
  if constexpr (requires { &Op::reads_whole; }) facts.reads_whole = Op::reads_whole;
  if constexpr (requires { Op::ratio_operand; }) facts.ratio_operand = Op::ratio_operand;
  if constexpr (!std::derived_from<Op, reinterprets>) facts.interface = &interface_of<Op>;
  return facts;
}

template <class Table> inline constexpr op_facts table_facts[1] = {};
template <operation... Op>
inline constexpr op_facts table_facts<op_table<Op...>>[sizeof...(Op) + 1] = {facts_of<Op>()..., {}};

/// The parts of a model, in the order that they run, and those that pass a step on between ranks that have whole
/// layers. A tap follows each layer that the options name, and the stages of adapters come before each projection that
/// has any.
enum section_kind {
  embed_section,
  layer_section,
  pool_section,
  hidden_section,
  head_section,
  receive_section,
  send_section,
  tap_section,
  adapter_section
};

/// A graph type as plain data, for the code that binds and prints it.
struct graph_view {
  std::span<const node> nodes;
  std::span<const slot> slots;
  std::span<const int> order;
  const op_facts* ops;
  int input;
  int output;
  section_kind section;
  const char* kind;  ///< Of a layer, if the model has several.
};

template <graph Graph> constexpr graph_view view_of(section_kind section, const char* kind = nullptr) {
  return {Graph::wires.nodes,
          Graph::wires.slots,
          Graph::wires.order,
          table_facts<typename Graph::ops>,
          Graph::wires.input,
          Graph::wires.output,
          section,
          kind};
}

}  // namespace tgraph::detail
