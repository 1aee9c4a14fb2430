#pragma once

#include <utility>

// Who feeds whom: plain constexpr data that knows no op.
namespace tgraph::detail {

/// Never defined, so that its name is the diagnostic.
void graph_has_too_many_ops_or_operands();

template <class T, int Capacity> struct bounded_list {
  T items[Capacity]{};
  int size = 0;

  constexpr int push(const T& item) {
    if (size == Capacity) graph_has_too_many_ops_or_operands();
    items[size] = item;
    return size++;
  }
  constexpr int count(const T& wanted) const {
    int found = 0;
    for (int i = 0; i < size; ++i) found += items[i] == wanted;
    return found;
  }
  constexpr bool contains(const T& wanted) const { return count(wanted) > 0; }
  constexpr T& operator[](int index) { return items[index]; }
  constexpr const T& operator[](int index) const { return items[index]; }
  constexpr const T* begin() const { return items; }
  constexpr const T* end() const { return items + size; }
};

inline constexpr int most_traced_ops = 256;
inline constexpr int most_operands = 24;
inline constexpr int most_results = 8;
inline constexpr int none = -1;

using id_list = bounded_list<int, most_operands>;

template <class... T> struct type_list {};

template <int... Index> using indices = std::integer_sequence<int, Index...>;
template <int Count> inline constexpr std::make_integer_sequence<int, Count> indices_below{};

/// Where a value comes from.
enum class role { activation, matrix, experts, vector, number, angles, cache, state };

/// A value. It is assigned once, except for a cache or a state: each node that writes one lists it among its outputs.
struct slot {
  detail::role role = role::activation;
  const char* name = "";
  bool has_default = false;
  double default_number = 0;
  const char* owner = "";  ///< The setting that says which layer has it.
  int producer = none;
  int uses = 0;
};

struct node {
  id_list inputs{};
  bounded_list<int, most_results> outputs{};
  bounded_list<int, 8> parts{};  ///< The nodes that a fused node stands for.
  int position = 0;              ///< Which operand of its first part a fused node absorbed.
  int line = 0;
};

/// Nodes and slots are only ever appended, so an id means the same thing in every pass.
template <int Nodes, int Slots> struct wiring {
  bounded_list<node, Nodes> nodes{};
  bounded_list<slot, Slots> slots{};
  bounded_list<int, Nodes> order{};  ///< The live nodes, as they run.
  int input = none;
  int output = none;

  constexpr bool is_cache(int value) const {
    return slots[value].role == role::cache || slots[value].role == role::state;
  }

  /// Whether it crosses from one of a model's functions to a later one: out if it has a producer, and in if not.
  constexpr bool is_passed_on(int value) const {
    return slots[value].role == role::activation && *slots[value].name != 0;
  }

  constexpr int add(const node& added) {
    for (const int value : added.inputs) ++slots[value].uses;
    for (const int value : added.outputs)
      if (!is_cache(value)) slots[value].producer = nodes.size;
    return nodes.push(added);
  }
};

/// True if `late` cannot move before `early`: it reads what `early` wrote, or overwrites what `early` touched.
constexpr bool depends_on(const node& late, const node& early) {
  for (const int value : early.outputs)
    if (late.inputs.contains(value)) return true;
  for (const int value : late.outputs)
    if (early.inputs.contains(value)) return true;
  return false;
}

}  // namespace tgraph::detail
