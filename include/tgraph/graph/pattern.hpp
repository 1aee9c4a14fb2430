#pragma once

#include <tgraph/graph/op_table.hpp>
#include <tgraph/graph/wiring.hpp>

// Patterns are types, matched against the wiring. The fused op's operands are the pattern's free operands, in the
// order in which it names them, and its parts are the matched ops, outermost first.
namespace tgraph {
namespace detail {

struct match {
  bounded_list<int, 8> parts;
  bounded_list<int, 3 * most_operands> inputs;
  bounded_list<int, 8> vanishing;
  int position = 0;
  int shared[2] = {none, none};
};

/// What patterns rooted at an op of some kind have in common. `Pattern::at` matches the node's operands.
template <class Pattern, class Kind> struct rooted {
  template <graph Graph> static constexpr bool may_start_at(int id) {
    return id != none && id < Graph::ops::size && Graph::ops::template is<Kind>[id];
  }

  template <graph Graph> static constexpr bool take(const auto& wires, int id, match& found) {
    if (!may_start_at<Graph>(id) || found.parts.contains(id)) return false;
    match attempt = found;
    attempt.parts.push(id);
    if (!Pattern::template at<Graph>(wires, id, attempt)) return false;
    found = attempt;
    return true;
  }

  /// As an operand. The value will vanish, so nobody else may want it.
  template <graph Graph> static constexpr bool bind(const auto& wires, int value, match& found) {
    const int producer = wires.slots[value].producer;
    if (wires.slots[value].uses != 1 || !take<Graph>(wires, producer, found)) return false;
    found.vanishing.push(value);
    return true;
  }

  template <graph Graph> static constexpr bool search(const auto& wires, int id, auto commit) {
    match found;
    return take<Graph>(wires, id, found) && commit(found);
  }
};

}  // namespace detail

namespace patterns {

/// Any operand.
struct any {
  template <detail::graph Graph> static constexpr bool bind(const auto& /*wires*/, int value, detail::match& found) {
    found.inputs.push(value);
    return true;
  }
};

/// Like `any`, but every `same<Key>` is one value, which the fused op gets once. `Key` is 0 or 1.
template <int Key> struct same {
  template <detail::graph Graph> static constexpr bool bind(const auto& /*wires*/, int value, detail::match& found) {
    if (found.shared[Key] == detail::none) found.inputs.push(found.shared[Key] = value);
    return found.shared[Key] == value;
  }
};

/// An op derived from `Kind` whose leading operands match. The remaining ones match `any`.
template <class Kind, class... Operand> struct on : detail::rooted<on<Kind, Operand...>, Kind> {
  template <detail::graph Graph> static constexpr bool at(const auto& wires, int id, detail::match& found) {
    const detail::id_list& inputs = wires.nodes[id].inputs;
    if (inputs.size < static_cast<int>(sizeof...(Operand))) return false;
    for (int swap = 0; swap <= int{Graph::ops::template is<commutative>[id]}; ++swap) {
      detail::match attempt = found;
      int next = 0;
      if (!(Operand::template bind<Graph>(wires, inputs[next++ ^ swap], attempt) && ...)) continue;
      while (next < inputs.size) attempt.inputs.push(inputs[next++ ^ swap]);
      found = attempt;
      return true;
    }
    return false;
  }
};

/// An op derived from `Kind` with `Inner` at any operand. Inner's operands come first, and the rule is told which
/// operand it was.
template <class Kind, class Inner> struct fed_by : detail::rooted<fed_by<Kind, Inner>, Kind> {
  template <detail::graph Graph> static constexpr bool at(const auto& wires, int id, detail::match& found) {
    const detail::id_list& inputs = wires.nodes[id].inputs;
    for (int position = 0; position < inputs.size; ++position) {
      if (!Inner::template bind<Graph>(wires, inputs[position], found)) continue;
      for (int other = 0; other < inputs.size; ++other)
        if (other != position) found.inputs.push(inputs[other]);
      found.position = Graph::ops::template is<commutative>[id] ? 0 : position;
      return true;
    }
    return false;
  }
};

/// Result number `Index` of an op that has several.
template <int Index, class Pattern> struct result {
  template <detail::graph Graph> static constexpr bool bind(const auto& wires, int value, detail::match& found) {
    const int producer = wires.slots[value].producer;
    return producer != detail::none && wires.nodes[producer].outputs[Index] == value &&
           Pattern::template bind<Graph>(wires, value, found);
  }
};

/// The first result of an op, which others may read too. The fused op writes it, after its own.
template <class Pattern> struct kept {
  template <detail::graph Graph> static constexpr bool bind(const auto& wires, int value, detail::match& found) {
    const int producer = wires.slots[value].producer;
    return producer != detail::none && wires.nodes[producer].outputs[0] == value &&
           Pattern::template take<Graph>(wires, producer, found);
  }
};

/// The result of a `Kind` that others read too. That op stays, and the fused op gets its operands to work it out again.
template <class Kind> struct repeated {
  template <detail::graph Graph> static constexpr bool bind(const auto& wires, int value, detail::match& found) {
    const int producer = wires.slots[value].producer;
    if (wires.slots[value].uses < 2 || !on<Kind>::template may_start_at<Graph>(producer)) return false;
    for (const int input : wires.nodes[producer].inputs) found.inputs.push(input);
    return true;
  }
};

/// An op derived from `Kind`, and for each cache that it reads, the `Writer` that last wrote it.
template <class Kind, class Writer> struct after_writes : detail::rooted<after_writes<Kind, Writer>, Kind> {
  template <detail::graph Graph> static constexpr bool at(const auto& wires, int id, detail::match& found) {
    for (const int value : wires.nodes[id].inputs) found.inputs.push(value);
    for (const int value : wires.nodes[id].inputs) {
      if (!wires.is_cache(value)) continue;
      int writer = detail::none;
      for (int i = 0; wires.order[i] != id; ++i)
        if (wires.nodes[wires.order[i]].outputs.contains(value)) writer = wires.order[i];
      if (!Writer::template take<Graph>(wires, writer, found)) return false;
    }
    return true;
  }
};

/// Two ops side by side, tied together by `same<0>`.
template <class First, class Second> struct siblings {
  template <detail::graph Graph> static constexpr bool may_start_at(int id) {
    return First::template may_start_at<Graph>(id);
  }

  template <detail::graph Graph> static constexpr bool search(const auto& wires, int id, auto commit) {
    detail::match first;
    if (!First::template take<Graph>(wires, id, first) || wires.slots[first.shared[0]].uses < 2) return false;
    bool is_later = false;  // Keeps the fused op's results in the graph's order.
    for (const int other : wires.order) {
      if (is_later && Second::template may_start_at<Graph>(other))
        if (detail::match both = first; Second::template take<Graph>(wires, other, both) && commit(both)) return true;
      is_later = is_later || other == id;
    }
    return false;
  }
};

}  // namespace patterns

/// Passed first to the `to` of a rule whose pattern is `fed_by`.
template <int Position> struct at_operand {};

}  // namespace tgraph
