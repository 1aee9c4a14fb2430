#pragma once

#include <tgraph/graph/builder.hpp>
#include <tgraph/graph/op_table.hpp>
#include <tgraph/graph/split_policy.hpp>

#include <array>
#include <iterator>
#include <string_view>
#include <type_traits>

namespace tgraph {

namespace detail {

enum class added_op { all_reduce, all_gather, once };

/// ops/collectives.hpp gives each its `type`.
template <added_op Added> struct op_added;

/// Infers the split of every value, and places all-reduces as late as possible. A result that is split by columns is
/// gathered.
template <graph Graph, const auto& Policy> struct split_inference {
  std::remove_const_t<decltype(Graph::wires)> wires = Graph::wires;
  split of[std::size(Graph::wires.slots.items)]{};
  int illegal_node = none;
  bounded_list<added_op, 2 * Graph::ops::size + 1> added{};

  constexpr split_inference() {
    for (int value = 0; value < wires.slots.size; ++value)
      for (const placement& entry : Policy)
        if (entry.name == wires.slots[value].name) of[value] = entry.how;
    wires.order.size = 0;
    for (const int id : Graph::wires.order) visit(id);
  }

 private:
  constexpr void visit(int id) {
    if (Graph::ops::sums[id]) count_mirrored_once(id);
    const node current = wires.nodes[id];
    if (infer(id) == split::illegal)
      for (const int value : current.inputs)
        if (of[value] == split::partial && wires.slots[value].producer != none) join(value, added_op::all_reduce);
    const split result = infer(id);
    bool is_legal = result != split::illegal;
    wires.order.push(id);
    for (const int value : current.outputs) {
      if (wires.is_cache(value) || wires.is_passed_on(value)) {
        is_legal = is_legal && of[value] == result;
        continue;
      }
      of[value] = result;
      // Waiting past a fork would reduce once for each branch.
      if (result == split::partial && (wires.slots[value].uses > 1 || value == wires.output))
        join(value, added_op::all_reduce);
      if (result == split::columns && value == wires.output) join(value, added_op::all_gather);
      is_legal = is_legal && (value != wires.output || of[value] == split::mirrored);
    }
    if (!is_legal && illegal_node == none) illegal_node = id;
  }

  constexpr split infer(int id) const {
    splits operands;
    for (const int value : wires.nodes[id].inputs) operands.push(of[value]);
    return Graph::ops::shard[id](operands);
  }

  /// The value keeps its id and meaning, and its producer gets a new slot.
  constexpr void join(int value, added_op how) {
    const int producer = wires.slots[value].producer;
    const int part = wires.slots.push({.producer = producer});
    node& source = wires.nodes[producer];
    for (int i = 0; i < source.outputs.size; ++i)
      if (source.outputs[i] == value) source.outputs[i] = part;
    of[part] = of[value];
    of[value] = split::mirrored;
    wires.order.push(wires.add({.inputs = {{part}, 1}, .outputs = {{value}, 1}, .line = source.line}));
    added.push(how);
  }

  constexpr void count_mirrored_once(int id) {
    bool has_partial = false;
    for (const int value : wires.nodes[id].inputs) has_partial = has_partial || of[value] == split::partial;
    for (int i = 0; has_partial && i < wires.nodes[id].inputs.size; ++i) {
      const int value = wires.nodes[id].inputs[i];
      if (of[value] != split::mirrored) continue;
      const int part = wires.nodes[id].inputs[i] = wires.slots.push({.uses = 1});
      of[part] = split::partial;
      --wires.slots[value].uses;
      wires.order.push(wires.add({.inputs = {{value}, 1}, .outputs = {{part}, 1}, .line = wires.nodes[id].line}));
      added.push(added_op::once);
    }
  }
};

template <graph Graph, const auto& Policy> inline constexpr split_inference<Graph, Policy> inferred{};

template <class Graph, const auto& Policy>
concept shardable = inferred<Graph, Policy>.illegal_node == none;

template <operation Op, int Line> struct illegal_split_at_line {
  static_assert(Line < 0, "tgraph: illegal split: this op cannot take operands that are split this way");
};

template <graph Graph, const auto& Policy> constexpr bool check_split() {
  if constexpr (!shardable<Graph, Policy>) {
    constexpr int id = inferred<Graph, Policy>.illegal_node;
    static_cast<void>(illegal_split_at_line<op_at<Graph, id>, Graph::wires.nodes[id].line>{});
  }
  return true;
}

/// The graph with the collectives that a policy calls for.
template <graph Graph, const auto& Policy> struct sharded {
  static_assert(check_split<Graph, Policy>());
  static constexpr auto wires = inferred<Graph, Policy>.wires;

  template <int... Index>
  static auto extend(indices<Index...>) ->
      typename Graph::ops::template with<typename op_added<inferred<Graph, Policy>.added[Index]>::type...>;
  using ops = decltype(extend(indices_below<wires.nodes.size - Graph::ops::size>));
};

}  // namespace detail
}  // namespace tgraph
