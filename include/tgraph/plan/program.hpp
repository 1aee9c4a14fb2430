#pragma once

#include <tgraph/graph/graph_view.hpp>
#include <tgraph/graph/rewrite.hpp>
#include <tgraph/graph/trace.hpp>
#include <tgraph/ops/collectives.hpp>
#include <tgraph/ops/low_rank.hpp>
#include <tgraph/ops/pointwise.hpp>
#include <tgraph/plan/bound_model.hpp>
#include <tgraph/plan/preparation.hpp>
#include <tgraph/rules/norm_prologue.hpp>

#include <span>
#include <type_traits>
#include <vector>

namespace tgraph {
namespace detail {

template <class T>
concept has_embed = requires(builder& graph) {
  { T::embed(graph) } -> std::same_as<tensor>;
};
template <class T>
concept has_layer = requires(builder& graph, tensor x) {
  { T::layer(graph, x) } -> std::same_as<tensor>;
};
template <class T>
concept has_layer_kinds = requires(builder& graph, tensor x) {
  { T::layer_kinds[0] } -> std::convertible_to<const char*>;
  { T::layer(graph, x, 0) } -> std::same_as<tensor>;
};
template <class T>
concept has_pool = requires(builder& graph, tensor x) {
  { T::pool(graph, x) } -> std::same_as<tensor>;
};

template <class T>
concept has_hidden = requires(builder& graph, tensor x) {
  { T::hidden(graph, x) } -> std::same_as<tensor>;
};
template <class T>
concept has_head = requires(builder& graph, tensor x) {
  { T::head(graph, x) } -> std::same_as<tensor>;
};

/// An unmet constraint would name the missing function only after a page of candidates.
template <class T> struct architecture_check : std::true_type {
  static_assert(has_embed<T>, "tgraph: an architecture needs: static constexpr tensor embed(builder&)");
  static_assert(has_layer<T> || has_layer_kinds<T>,
                "tgraph: an architecture needs: static constexpr tensor layer(builder&, tensor)");
  static_assert(has_head<T>, "tgraph: an architecture needs: static constexpr tensor head(builder&, tensor)");
};

}  // namespace detail

/// A model's three functions. `static void prepare(checkpoint&, const options&)`, if there is one, may first edit
/// a copy of the file. With `static constexpr bool uses_whole_file = true`, loading refuses any tensor that the model
/// leaves unused, and likewise any setting that is known to change the maths.
///
/// A model whose layers differ names their kinds in `static constexpr const char* layer_kinds[]`. Its `layer` takes an
/// index into those as a third argument, and the setting "layer_kind" has one for each layer.
///
/// `static constexpr tensor hidden(builder&, tensor)`, if there is one, makes each token's hidden state from the last
/// layer's result. It runs only with `options::hidden`.
///
/// An encoder has `static constexpr tensor pool(builder&, tensor)` in its place. That comes before the head, and sees
/// all of a text's tokens.
template <class T>
concept architecture = detail::architecture_check<T>::value;

namespace detail {

template <block_function auto Function, section_kind Section, int LayerKind = none> struct section {
  template <const auto& Policy> using graph = sharded<traced<Function>, Policy>;
  template <class Architecture, class Graph> static constexpr graph_view view() {
    if constexpr (LayerKind != none) return view_of<Graph>(Section, Architecture::layer_kinds[LayerKind]);
    return view_of<Graph>(Section);
  }
};

template <has_layer_kinds Architecture, int Kind> constexpr tensor layer_of_kind(builder& graph, tensor x) {
  return Architecture::layer(graph, x, Kind);
}

/// Every step kernel has this product.
constexpr tensor copy_out(builder& /*graph*/, tensor x) { return x * 1.0; }

/// What `options::tapped_layers` gives of a layer's result.
template <architecture Architecture> constexpr tensor tapped_result(builder& graph, tensor x) {
  if constexpr (requires { Architecture::tapped_result(graph, x); })
    return Architecture::tapped_result(graph, x);
  else
    return copy_out(graph, x);
}

template <architecture Architecture, class... Layer> constexpr auto sections_around() {
  using tap = section<&tapped_result<Architecture>, tap_section>;
  using embed = section<&Architecture::embed, embed_section>;
  using head = section<&Architecture::head, head_section>;
  if constexpr (has_pool<Architecture>) {
    return type_list<embed, Layer..., section<&Architecture::pool, pool_section>, head, tap>{};
  } else if constexpr (has_hidden<Architecture>) {
    return type_list<embed, Layer..., section<&Architecture::hidden, hidden_section>, head, tap>{};
  } else {
    return type_list<embed, Layer..., head, tap>{};
  }
}

template <architecture Architecture> constexpr auto list_sections() {
  if constexpr (has_layer_kinds<Architecture>) {
    return []<int... Kind>(indices<Kind...> /*all*/) {
      return sections_around<Architecture, section<&layer_of_kind<Architecture, Kind>, layer_section, Kind>...>();
    }(indices_below<std::size(Architecture::layer_kinds)>);
  } else {
    return sections_around<Architecture, section<&Architecture::layer, layer_section>>();
  }
}

template <class... Done, class... Stage>
auto operator+(type_list<Done...>, hana::tuple<Stage...>) -> type_list<Done..., typename Stage::type...>;

inline constexpr auto adapter_rules = rule_set<rules::norm_prologue>;
using adapter_graph = fused<traced<&adapt>, adapter_rules>;

/// An architecture under a rule set and a split policy. `stages` lists the ops of each section's plan in turn, and then
/// those of adapters.
template <architecture Architecture, const auto& Rules, const auto& Policy = one_device,
          class Sections = decltype(list_sections<Architecture>())>
struct program;

template <architecture Architecture, const auto& Rules, const auto& Policy, class... Section>
struct program<Architecture, Rules, Policy, type_list<Section...>> {
  template <class One> using graph = fused<typename One::template graph<Policy>, Rules>;
  using stages =
      decltype((type_list<>{} + ... + stage_types<graph<Section>>::stages) + stage_types<adapter_graph>::stages);
  static constexpr graph_view graphs[sizeof...(Section) + 1] = {
      Section::template view<Architecture, graph<Section>>()..., view_of<adapter_graph>(adapter_section)};
};

inline constexpr auto no_rules = rule_set<>;

template <architecture Architecture> constexpr preparation preparation_of() {
  preparation found;
  if constexpr (requires { &Architecture::prepare; }) found.prepare = Architecture::prepare;
  if constexpr (requires { Architecture::uses_whole_file; }) found.uses_whole_file = Architecture::uses_whole_file;
  return found;
}

TGRAPH_COMPILED_ONCE bound_model bind_graphs(std::span<const graph_view> graphs, preparation how,
                                             const checkpoint& file, const options& given, int usual_batch);

inline constexpr int usual_cpu_batch = 512;

template <architecture Architecture>
bound_model bind(const checkpoint& file, const options& wanted, int usual_batch = usual_cpu_batch) {
  return bind_graphs(program<Architecture, no_rules>::graphs, preparation_of<Architecture>(), file, wanted,
                     usual_batch);
}

}  // namespace detail
}  // namespace tgraph

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/plan/program.ipp>
#endif
