#include <tgraph/models/deepseek2.hpp>
#include <tgraph/models/gemma3.hpp>
#include <tgraph/models/gemma4.hpp>
#include <tgraph/models/gpt_oss.hpp>
#include <tgraph/models/phi3.hpp>
#include <tgraph/models/qwen35.hpp>
#include <tgraph/split/programs.hpp>

#include <catch2/catch_template_test_macros.hpp>

using namespace tgraph;
using namespace tgraph::models;

namespace {

/// One all-reduce for the embedding, two for each layer, and an all-gather for the head.
constexpr bool joins_as_little_as_it_can(std::span<const detail::graph_view> graphs) {
  for (const detail::graph_view& graph : graphs) {
    int reductions = 0;
    int gathers = 0;
    for (const int id : graph.order) {
      reductions += std::string_view(graph.ops[id].name) == ops::all_reduce::name ? 1 : 0;
      gathers += std::string_view(graph.ops[id].name) == ops::all_gather::name ? 1 : 0;
    }
    const int allowed = graph.section == detail::layer_section ? 2 : graph.section == detail::embed_section ? 1 : 0;
    if (reductions != allowed || gathers != (graph.section == detail::head_section ? 1 : 0)) return false;
  }
  return true;
}

/// The op whose result the `nth` all-reduce of a layer sums.
constexpr std::string_view op_before_reduction(std::span<const detail::graph_view> graphs, int nth) {
  for (const detail::graph_view& graph : graphs)
    for (const int id : graph.order)
      if (graph.section == detail::layer_section && std::string_view(graph.ops[id].name) == ops::all_reduce::name &&
          nth-- == 0)
        return graph.ops[graph.slots[graph.nodes[id].inputs[0]].producer].name;
  return {};
}

}  // namespace

// Attention and the dense feed-forward are each normed, and so have an all-reduce of their own.
TEST_CASE("Gemma 4's experts are summed over ranks after both products with the routing weights") {
  constexpr std::span<const detail::graph_view> graphs = detail::tensor_program<gemma4_moe, detail::no_rules>::graphs;
  STATIC_CHECK((op_before_reduction(graphs, 1) == ops::weighted_sum::name ||
                op_before_reduction(graphs, 2) == ops::weighted_sum::name));
  STATIC_CHECK(op_before_reduction(graphs, 3).empty());
}

TEMPLATE_TEST_CASE("every architecture has two all-reduces a layer", "", llama, qwen2, qwen3, qwen3moe, qwen3next,
                   qwen35, qwen35moe, phi3, gemma3, gemma4, gpt_oss, deepseek2) {
  STATIC_CHECK(joins_as_little_as_it_can(detail::tensor_program<TestType, detail::no_rules>::graphs));
}
