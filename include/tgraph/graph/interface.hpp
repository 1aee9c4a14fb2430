#pragma once

#include <tgraph/graph/builder.hpp>

#include <array>
#include <iterator>
#include <string_view>

// What an op takes and gives, as data. A rule's result is held against it, and stages find their operands by its names.
namespace tgraph::detail {

struct operand_name {
  std::string_view name;
  int index = 0;             ///< Tells apart those of one name.
  std::string_view scope{};  ///< The part of a fused op that has it.

  constexpr operand_name(const char* word = "", int number = 0) : name(word), index(number) {}
  friend constexpr bool operator==(const operand_name&, const operand_name&) = default;
};

/// How the operands of a part appear among those of a fused op.
struct part_naming {
  int skipped = 0;  ///< So many of its first operands come from other parts.
  int index = 0;
  std::string_view scope{};
};

/// Adds a name with the first index that it does not have yet.
template <int Capacity> constexpr void add_next(bounded_list<operand_name, Capacity>& names, operand_name added) {
  while (names.contains(added)) ++added.index;
  names.push(added);
}

struct op_interface {
  bounded_list<role, most_operands> roles{};
  bounded_list<operand_name, most_operands> operands{};
  bounded_list<operand_name, most_results> results{};  ///< Without the caches that it writes.

  constexpr op_interface& take(role kind, const char* name, int count = 1) {
    for (int i = 0; i < count; ++i) {
      roles.push(kind);
      add_next(operands, name);
    }
    return *this;
  }

  constexpr op_interface& take(const op_interface& part, part_naming naming = {}) {
    for (int i = naming.skipped; i < part.operands.size; ++i) {
      operand_name own = part.operands[i];
      own.index += naming.index;
      own.scope = naming.scope;
      roles.push(part.roles[i]);
      operands.push(own);
    }
    return *this;
  }

  constexpr op_interface& give(const char* name, int count = 1) {
    for (int i = 0; i < count; ++i) add_next(results, name);
    return *this;
  }

  constexpr bool takes_operands_of(const node& given, const auto& wires) const {
    for (int i = 0; i < lesser(roles.size, given.inputs.size); ++i) {
      const role found = wires.slots[given.inputs[i]].role;
      const bool stands_for_tensor = found == role::vector || found == role::number;
      if (found != roles[i] && !(roles[i] == role::activation && stands_for_tensor)) return false;
    }
    return roles.size == given.inputs.size;
  }

  constexpr bool gives_results_of(const node& given, const auto& wires) const {
    int found = 0;
    for (const int value : given.outputs) found += wires.is_cache(value) ? 0 : 1;
    return found == results.size;
  }
};

/// The kinds are in the order of `role`.
template <class Value>
inline constexpr auto role_of =
    static_cast<role>(first_place<Value, tensor, matrix, experts, vector, number, angles, cache, state>());

/// Operands are called "x" and results "y", unless the op has an array of `operand_names` or `result_names`.
template <operation Op, class Result, class... Operand>
constexpr op_interface interface_from(Result (* /*signature*/)(Operand...)) {
  op_interface found;
  const bounded_list<role, most_operands> roles{{role_of<Operand>...}, sizeof...(Operand)};
  for (int i = 0; i < roles.size; ++i) {
    const char* name = "x";
    if constexpr (requires { Op::operand_names; })
      if (i < std::ssize(Op::operand_names)) name = Op::operand_names[i];
    found.take(roles[i], name);
  }
  for (int i = 0; i < result_count<Result>; ++i) {
    const char* name = "y";
    if constexpr (requires { Op::result_names; }) name = Op::result_names[i];
    found.give(name);
  }
  return found;
}

template <operation Op> constexpr op_interface declared_interface() {
  static_assert(requires { typename Op::signature; }, "tgraph: an op that a rule makes needs a signature");
  return interface_from<Op>(static_cast<typename Op::signature*>(nullptr));
}

/// Ops that are put together from others specialise it.
template <operation Op> struct interface_for {
  static constexpr op_interface value = declared_interface<Op>();
};

template <operation Op> inline constexpr const op_interface& interface_of = interface_for<Op>::value;

/// For an op whose first operand goes through `Step`s. Their other operands have the step's number as their index.
template <operation Bare, operation... Step> constexpr op_interface interface_after_steps() {
  constexpr op_interface bare = declared_interface<Bare>();
  op_interface whole{.results = bare.results};
  whole.take(role::activation, Bare::operand_names[0]);
  [[maybe_unused]] int step = 0;
  (whole.take(interface_of<Step>, {.skipped = 1, .index = step++}), ...);
  return whole.take(bare, {.skipped = 1});
}

}  // namespace tgraph::detail
