#pragma once

#include <tgraph/graph/builder.hpp>

#include <string_view>
#include <type_traits>

namespace tgraph::detail {

struct trace_result {
  wiring<most_traced_ops, 2 * most_traced_ops> wires{};
  bounded_list<const char*, most_traced_ops> keys{};
  bool has_overflowed = false;
};

/// Renumbers a trace depth first from its output. C++ leaves the order of a call's arguments open, so without this
/// two compilers, or nvcc's two passes, could disagree about a graph. What nothing uses is dropped.
class canonical_order : public trace_result {
 public:
  constexpr canonical_order(builder& graph, int input, int output)
      : source_(&builder_access::wires(graph)), source_keys_(&builder_access::keys(graph)) {
    has_overflowed = builder_access::has_overflowed(graph);
    if (input != none) wires.input = visit_value(input);
    wires.output = visit_value(output);
    ++wires.slots[wires.output].uses;  // An output counts as a use, so no rule can fuse it away.
    for (int next = first_unvisited_write(); next != none; next = first_unvisited_write()) visit_node(next);
  }

 private:
  constexpr int visit_value(int value) {
    const slot& old = source_->slots[value];
    if (old.producer != none) visit_node(old.producer);
    if (renamed_[value] == 0)
      renamed_[value] = 1 + wires.slots.push({old.role, old.name, old.has_default, old.default_number, old.owner});
    return renamed_[value] - 1;
  }

  constexpr void visit_node(int id) {
    if (is_visited_[id]) return;
    is_visited_[id] = true;
    const node& old = source_->nodes[id];
    node copy{.line = old.line};
    for (const int value : old.inputs) {
      if (source_->is_cache(value)) visit_earlier_accesses(id, value);
      copy.inputs.push(visit_value(value));
    }
    for (const int value : old.outputs) copy.outputs.push(visit_value(value));
    keys.push((*source_keys_)[id]);
    wires.order.push(wires.add(copy));
  }

  constexpr void visit_earlier_accesses(int id, int cache) {
    const bool writes = source_->nodes[id].outputs.contains(cache);
    for (int earlier = 0; earlier < id; ++earlier) {
      const node& other = source_->nodes[earlier];
      if (other.outputs.contains(cache) || (writes && other.inputs.contains(cache))) visit_node(earlier);
    }
  }

  /// Writes that nothing here reads come last, by the name of their cache or of what is passed on.
  constexpr int first_unvisited_write() const {
    const auto name_of = [this](int id) { return std::string_view(source_->slots[kept_by(id)].name); };
    int first = none;
    for (int id = 0; id < source_->nodes.size; ++id)
      if (!is_visited_[id] && kept_by(id) != none && (first == none || name_of(id) < name_of(first))) first = id;
    return first;
  }

  /// The result that outlasts the function, if there is one.
  constexpr int kept_by(int id) const {
    const node& own = source_->nodes[id];
    if (source_->is_cache(own.outputs[0]) || source_->is_passed_on(own.outputs[0])) return own.outputs[0];
    for (const int value : own.outputs)
      if (source_->slots[value].role == role::cache) return value;
    return none;
  }

  const decltype(wires)* source_;
  const decltype(keys)* source_keys_;
  int renamed_[2 * most_traced_ops]{};  // One more than the new id.
  bool is_visited_[most_traced_ops]{};
};

/// `tensor(builder&, tensor)`, or `tensor(builder&)` for the start of a model.
template <class T>
concept block_function =
    std::is_invocable_r_v<tensor, T, builder&, tensor> || std::is_invocable_r_v<tensor, T, builder&>;

template <block_function auto Function> constexpr trace_result run_trace() {
  builder graph;
  if constexpr (std::is_invocable_v<decltype(Function), builder&>) {
    return canonical_order(graph, none, Function(graph).id);
  } else {
    const int input = builder_access::wires(graph).slots.push({});
    return canonical_order(graph, input, Function(graph, tensor{&graph, input}).id);
  }
}

template <auto Function>
concept is_traceable = requires { typename std::bool_constant<run_trace<Function>().has_overflowed>; };

/// The graph type of a constexpr function over handles.
template <block_function auto Function> struct traced {
  static_assert(is_traceable<Function>,
                "tgraph: a model's functions, and all that they call, must be constexpr; the next error says where");
  static constexpr trace_result trace = run_trace<Function>();
  static_assert(!trace.has_overflowed, "tgraph: too many ops: one function may have at most 256");

  // Every pass stores a copy, so it is just large enough for what a split adds to each op, and two fusions.
  static constexpr auto wires = [] {
    wiring<4 * trace.keys.size + 2, trace.wires.slots.size + 2 * trace.keys.size + 1> small{
        .input = trace.wires.input, .output = trace.wires.output};
    for (const slot& each : trace.wires.slots) small.slots.push(each);
    for (const node& each : trace.wires.nodes) small.order.push(small.nodes.push(each));
    return small;
  }();

  template <int... Node> static auto lift(indices<Node...>) -> op_table<op_for_key<trace.keys[Node]>...>;
  using ops = decltype(lift(indices_below<trace.keys.size>));
};

}  // namespace tgraph::detail
