#pragma once

#include <tgraph/graph/builder.hpp>

// What an op takes and gives, as data, so that a rule's result can be held against what its pattern matched.
namespace tgraph::detail {

struct op_interface {
  bounded_list<role, most_operands> operands{};
  int results = 1;  ///< Not counting the caches that it writes.

  /// Adds those of another op, but for its first `skipped`.
  constexpr op_interface& append(const op_interface& other, int skipped = 0) {
    for (int i = skipped; i < other.operands.size; ++i) operands.push(other.operands[i]);
    return *this;
  }

  constexpr op_interface& append(role kind, int count = 1) {
    for (int i = 0; i < count; ++i) operands.push(kind);
    return *this;
  }

  constexpr bool takes_operands_of(const node& given, const auto& wires) const {
    for (int i = 0; i < lesser(operands.size, given.inputs.size); ++i) {
      const role found = wires.slots[given.inputs[i]].role;
      const bool stands_for_tensor = found == role::vector || found == role::number;
      if (found != operands[i] && !(operands[i] == role::activation && stands_for_tensor)) return false;
    }
    return operands.size == given.inputs.size;
  }

  constexpr bool gives_results_of(const node& given, const auto& wires) const {
    int found = 0;
    for (const int value : given.outputs) found += wires.is_cache(value) ? 0 : 1;
    return found == results;
  }
};

/// The kinds are in the order of `role`.
template <class Value>
inline constexpr auto role_of =
    static_cast<role>(first_place<Value, tensor, matrix, experts, vector, number, angles, cache, state>());

template <class Result, class... Operand> constexpr op_interface interface_from(Result (* /*signature*/)(Operand...)) {
  return {{{role_of<Operand>...}, sizeof...(Operand)}, result_count<Result>};
}

template <operation Op> constexpr op_interface declared_interface() {
  static_assert(requires { typename Op::signature; }, "tgraph: an op that a rule makes needs a signature");
  return interface_from(static_cast<typename Op::signature*>(nullptr));
}

/// Ops that are put together from others specialise it.
template <operation Op> struct interface_for {
  static constexpr op_interface value = declared_interface<Op>();
};

template <operation Op> inline constexpr op_interface interface_of = interface_for<Op>::value;

/// For an op whose first operand goes through `Step`s, which bring their other operands.
template <operation Bare, operation... Step> constexpr op_interface interface_after_steps() {
  op_interface whole{.results = declared_interface<Bare>().results};
  whole.append(role::activation);
  (whole.append(interface_of<Step>, 1), ...);
  return whole.append(declared_interface<Bare>(), 1);
}

}  // namespace tgraph::detail
