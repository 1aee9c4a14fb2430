#pragma once

#include <tgraph/graph/plan.hpp>
#include <tgraph/graph/rewrite.hpp>
#include <tgraph/graph/trace.hpp>
#include <tgraph/runtime/binding.hpp>
#include <tgraph/split/inference.hpp>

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
concept has_head = requires(builder& graph, tensor x) {
  { T::head(graph, x) } -> std::same_as<tensor>;
};

/// An unmet constraint would name the missing function only after a page of candidates.
template <class T> struct architecture_check : std::true_type {
  static_assert(has_embed<T>, "tgraph: an architecture needs: static constexpr tensor embed(builder&)");
  static_assert(has_layer<T>, "tgraph: an architecture needs: static constexpr tensor layer(builder&, tensor)");
  static_assert(has_head<T>, "tgraph: an architecture needs: static constexpr tensor head(builder&, tensor)");
};

}  // namespace detail

/// A model's three functions. `static void prepare(checkpoint&, const options&)`, if there is one, may first edit
/// a copy of the file.
template <class T>
concept architecture = detail::architecture_check<T>::value;

namespace detail {

template <block_function auto Function> using unfused_graph = sharded<traced<Function>, one_device>;

template <class... Embed, class... Layer, class... Head>
auto all_stages(hana::tuple<Embed...>, hana::tuple<Layer...>, hana::tuple<Head...>)
    -> type_list<typename Embed::type..., typename Layer::type..., typename Head::type...>;

/// An architecture under a rule set. `stages` lists the ops of each section's plan in turn.
template <architecture Architecture, const auto& Rules> struct program {
  using embed = fused<unfused_graph<&Architecture::embed>, Rules>;
  using layer = fused<unfused_graph<&Architecture::layer>, Rules>;
  using head = fused<unfused_graph<&Architecture::head>, Rules>;
  using stages = decltype(all_stages(plan<embed>::stages, plan<layer>::stages, plan<head>::stages));
  static constexpr graph_view graphs[3] = {view_of<embed>(), view_of<layer>(), view_of<head>()};
};

/// The vocabulary can be megabytes, and no graph reads it.
inline checkpoint without_tokenizer(const checkpoint& file) {
  checkpoint copy{file.source, {}, file.tensors, file.storage};
  for (const auto& entry : file.metadata)
    if (!entry.first.starts_with("tokenizer.")) copy.metadata.insert(entry);
  return copy;
}

using preparation = void (*)(checkpoint&, const options&);

template <int = 0>
bound_model bind_graphs(std::span<const graph_view> graphs, preparation prepare, const checkpoint& file,
                        const options& given, int usual_batch) {
  const options wanted = resolve(given, settings(file), usual_batch);
  checkpoint prepared = without_tokenizer(file);
  if (prepare != nullptr) prepare(prepared, wanted);
  return binder(prepared, wanted, graphs).take();
}
TGRAPH_PRECOMPILED(bound_model bind_graphs<>(std::span<const graph_view>, preparation, const checkpoint&,
                                             const options&, int));

template <architecture Architecture>
bound_model bind(const checkpoint& file, const options& wanted, int usual_batch = 512) {
  static constexpr graph_view graphs[] = {view_of<unfused_graph<&Architecture::embed>>(),
                                          view_of<unfused_graph<&Architecture::layer>>(),
                                          view_of<unfused_graph<&Architecture::head>>()};
  preparation prepare = nullptr;
  if constexpr (requires { &Architecture::prepare; }) prepare = Architecture::prepare;
  return bind_graphs(graphs, prepare, file, wanted, usual_batch);
}

/// A stage of one section.
struct stage {
  const bound_section* section;
  const detail::node* node;
  const char* name;
  int op;  ///< Its place in `program::stages`.

  bool is_in_head() const { return section->graph == head_section; }
};

/// Every stage of a step, in order.
inline std::vector<stage> list_stages(const bound_model& model, std::span<const graph_view> graphs) {
  std::vector<stage> stages;
  for (const bound_section& section : model.sections) {
    int op = 0;
    for (int kind = 0; kind <= section.graph; ++kind)
      for (const int id : graphs[kind].order) {
        if (graphs[kind].ops[id].reinterprets) continue;
        if (kind == section.graph) stages.push_back({&section, &graphs[kind].nodes[id], graphs[kind].ops[id].name, op});
        ++op;
      }
  }
  return stages;
}

}  // namespace detail
}  // namespace tgraph
