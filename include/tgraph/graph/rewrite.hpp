#pragma once

#include <tgraph/graph/interface.hpp>
#include <tgraph/graph/pattern.hpp>

#include <boost/hana/fold_left.hpp>
#include <boost/hana/tuple.hpp>
#include <boost/hana/type.hpp>

#include <iterator>
#include <type_traits>

namespace tgraph {

/// A fusion: `from` is a pattern, and the declaration `to` maps the matched op types to the fused one.
template <class T>
concept rule = requires { typename T::from; };

/// An ordered rule set. Each rule runs until nothing changes, before the next one starts.
template <rule... Rule> inline constexpr auto rule_set = boost::hana::tuple_t<Rule...>;

namespace detail {

namespace hana = boost::hana;

/// Replaces the matched nodes by one, if they can be made adjacent. This single test rules out cycles and every
/// intervening access to a cache, so that rules never restate legality.
constexpr bool splice(auto& wires, const match& found) {
  node fused{.parts = found.parts, .position = found.position, .line = wires.nodes[found.parts[0]].line};
  if (found.inputs.size > most_operands) return false;
  for (const int value : found.inputs) {
    if (found.parts.contains(wires.slots[value].producer)) return false;
    fused.inputs.push(value);
  }
  for (const int part : found.parts)
    for (const int value : wires.nodes[part].outputs) {
      if (found.vanishing.contains(value)) continue;
      if (fused.outputs.size == std::ssize(fused.outputs.items)) return false;
      fused.outputs.push(value);
    }

  // A node between the parts goes before the fused node, unless a part holds it back.
  decltype(wires.order) before, after, held;
  int next = 0;
  for (int seen = 0; seen < found.parts.size; ++next) {
    const int id = wires.order[next];
    const bool is_part = found.parts.contains(id);
    bool must_wait = false;
    for (const int earlier : is_part ? after : held)
      must_wait = must_wait || depends_on(wires.nodes[id], wires.nodes[earlier]);
    if (is_part && must_wait) return false;
    if (is_part || must_wait) held.push(id);
    if (is_part) {
      ++seen;
    } else {
      (must_wait ? after : before).push(id);
    }
  }

  for (const int part : found.parts)
    for (const int value : wires.nodes[part].inputs) --wires.slots[value].uses;
  before.push(wires.add(fused));
  for (const int id : after) before.push(id);
  while (next < wires.order.size) before.push(wires.order[next++]);
  wires.order = before;
  return true;
}

template <graph Graph, rule Rule> constexpr bool sweep(const auto& wires, auto commit) {
  bool has_committed = false;
  for (const int id : Graph::wires.order)
    if (Rule::from::template may_start_at<Graph>(id) && wires.order.contains(id))
      has_committed = Rule::from::template search<Graph>(wires, id, commit) || has_committed;
  return has_committed;
}

template <rule Rule, int Position, operation... Part> constexpr auto fused_type() {
  if constexpr (requires { Rule::to(Part{}...); }) {
    return hana::type_c<decltype(Rule::to(Part{}...))>;
  } else {
    return hana::type_c<decltype(Rule::to(at_operand<Position>{}, Part{}...))>;
  }
}

/// Stands for a rule's result that does not fit. It is reported after the last rule, clear of Hana's backtrace.
template <rule Rule, operation Fused, bool TakesOperands> struct misfit : op {};

template <operation Op> struct fits : std::true_type {};
template <rule Rule, operation Fused, bool TakesOperands>
struct fits<misfit<Rule, Fused, TakesOperands>> : std::true_type {
  static_assert(TakesOperands,
                "tgraph: a rule's result must take the operands that its pattern leaves free, of the same kinds and in "
                "that order");
  static_assert(!TakesOperands, "tgraph: a rule's result must give as many results as its pattern does");
};

template <graph Graph, class Ops = typename Graph::ops> struct without_misfits;
template <graph Graph, operation... Op> struct without_misfits<Graph, op_table<Op...>> {
  static_assert((fits<Op>::value && ...));
  using type = Graph;
};

/// The graph after one sweep of one rule.
template <graph Graph, rule Rule> struct rewritten {
  static constexpr auto wires = [] {
    auto result = Graph::wires;
    sweep<Graph, Rule>(result, [&](const match& found) { return splice(result, found); });
    return result;
  }();
  static constexpr int first_new = Graph::ops::size;
  static constexpr int fusions = wires.nodes.size - first_new;

  template <int Node, int... Part>
  static auto fuse(indices<Part...>) ->
      typename decltype(fused_type<Rule, wires.nodes[Node].position,
                                   op_at<Graph, wires.nodes[Node].parts[Part]>...>())::type;
  template <int Node> struct checked {
    using made = decltype(fuse<Node>(indices_below<wires.nodes[Node].parts.size>));
    static constexpr bool takes = interface_of<made>.takes_operands_of(wires.nodes[Node], wires);
    static constexpr bool gives = interface_of<made>.gives_results_of(wires.nodes[Node], wires);
    using type = std::conditional_t<takes && gives, made, misfit<Rule, made, takes>>;
  };
  template <int... New>
  static auto extend(indices<New...>) -> typename Graph::ops::template with<typename checked<first_new + New>::type...>;
  using ops = decltype(extend(indices_below<fusions>));
};

struct rewrite_until_stable {
  static constexpr bool dry_run(const match& /*found*/) { return true; }

  template <graph Graph, rule Rule>
  constexpr auto operator()(hana::basic_type<Graph> /*graph*/, hana::basic_type<Rule> next) const {
    if constexpr (!sweep<Graph, Rule>(Graph::wires, dry_run)) {  // Spares the compiler a copy of the wiring.
      return hana::type_c<Graph>;
    } else if constexpr (rewritten<Graph, Rule>::fusions == 0) {  // NOLINT(bugprone-branch-clone)
      return hana::type_c<Graph>;
    } else {
      return (*this)(hana::type_c<rewritten<Graph, Rule>>, next);
    }
  }
};

template <graph Graph, const auto& Rules>
using fused =  // Folding an empty set gives back a reference.
    typename without_misfits<typename std::remove_cvref_t<decltype(hana::fold_left(
        Rules, hana::type_c<Graph>, rewrite_until_stable{}))>::type>::type;

}  // namespace detail
}  // namespace tgraph
