#pragma once

#include <tgraph/graph/op.hpp>

#include <type_traits>

// Friend injection maps an address back to its op type, so tracing needs no list of ops. It lives only here.
// The friend is a non-template on purpose.
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1301
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif

namespace tgraph::detail {

template <const char* Key> struct op_key {
  friend constexpr auto op_of(op_key);
};

template <operation Op> inline constexpr char key_of = 0;

template <operation Op> struct enrolled {
  static constexpr const char* key = &key_of<Op>;
  friend constexpr auto op_of(op_key<&key_of<Op>> /*key*/) { return Op{}; }
};

template <const char* Key> using op_for_key = decltype(op_of(op_key<Key>{}));

/// Each node's op type. The arrays show the types to constexpr code, and end in a spare entry so as not to be empty.
template <operation... Op> struct op_table {
  static constexpr int size = sizeof...(Op);
  static constexpr const char* keys[size + 1] = {enrolled<Op>::key..., nullptr};
  static constexpr decltype(&op::shard) shard[size + 1] = {&Op::shard..., nullptr};
  static constexpr bool sums[size + 1] = {std::is_base_of_v<sums_operands, Op>..., false};
  template <class Kind> static constexpr bool is[size + 1] = {std::is_base_of_v<Kind, Op>..., false};
  template <operation... More> using with = op_table<Op..., More...>;
};

/// A graph is a type: its wiring as constexpr data, and an `op_table`.
template <class T>
concept graph = requires {
  T::wires.order;
  typename T::ops;
};

/// Constant time, unlike indexing a tuple.
template <graph Graph, int Node> using op_at = op_for_key<Graph::ops::keys[Node]>;

}  // namespace tgraph::detail

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
