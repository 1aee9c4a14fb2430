#pragma once

#include <tgraph/ops/tap.hpp>
#include <tgraph/plan/program.hpp>

#include <cstddef>
#include <string_view>

namespace tgraph {
namespace detail {

/// A string literal as a template argument.
template <std::size_t Size> struct tap_name {
  char text[Size] = {};

  constexpr tap_name(const char (&given)[Size]) {  // NOLINT(google-explicit-constructor)
    for (std::size_t i = 0; i < Size; ++i) text[i] = given[i];
  }
};

template <tap_name... Name> constexpr bool is_among(std::string_view name) { return ((name == Name.text) || ...); }

template <class Architecture, auto IsTapped> struct tapped_layers : Architecture {
  static constexpr tensor layer(builder& g, tensor x) {
    builder_access::is_tapped(g) = IsTapped;
    return tap("layer", Architecture::layer(g, x));
  }
};

template <has_layer_kinds Architecture, auto IsTapped> struct tapped_layers<Architecture, IsTapped> : Architecture {
  static constexpr tensor layer(builder& g, tensor x, int kind) {
    builder_access::is_tapped(g) = IsTapped;
    return tap("layer", Architecture::layer(g, x, kind));
  }
};

template <architecture Architecture> constexpr bool has_tap(std::string_view name) {
  for (const graph_view& graph : program<Architecture, no_rules>::graphs)
    for (const int id : graph.order)
      if (graph.ops[id].is_tap && graph.slots[graph.nodes[id].inputs[1]].name == name) return true;
  return false;
}

}  // namespace detail

/// An architecture whose taps of these names give their values to `input::taps`. Beside those in its own `embed` and
/// `layer`, it has "embed" and "layer" for their results.
template <architecture Architecture, detail::tap_name... Name>
struct tapped : detail::tapped_layers<Architecture, &detail::is_among<Name...>> {
  static constexpr tensor embed(builder& g) {
    detail::builder_access::is_tapped(g) = &detail::is_among<Name...>;
    return tap("embed", Architecture::embed(g));
  }

  static void prepare([[maybe_unused]] checkpoint& file, [[maybe_unused]] const options& wanted) {
    static_assert((detail::has_tap<tapped>(Name.text) && ...), "tgraph: the architecture has no tap of this name");

    if constexpr (requires { &Architecture::prepare; }) Architecture::prepare(file, wanted);
  }
};

}  // namespace tgraph
