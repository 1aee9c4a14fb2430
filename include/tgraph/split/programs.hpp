#pragma once

#include <tgraph/ops/embedding.hpp>
#include <tgraph/ops/pointwise.hpp>
#include <tgraph/plan/program.hpp>
#include <tgraph/runtime/model.hpp>

namespace tgraph::detail {

inline constexpr int most_ranks = 64;
inline constexpr const char* received_width_key = "split.received_width";

constexpr tensor receive(builder& graph) { return fed_vector(graph.number(received_width_key)); }

template <class... Section>
auto with_ends(type_list<Section...>)
    -> type_list<Section..., section<&receive, receive_section>, section<&copy_out, send_section>>;

/// An architecture whose ranks have whole layers.
template <architecture Architecture, const auto& Rules>
struct layer_program : program<Architecture, Rules, one_device, decltype(with_ends(list_sections<Architecture>()))> {};

template <architecture Architecture> constexpr const auto& policy_of() {
  if constexpr (requires { Architecture::tensor_parallel; }) {
    return Architecture::tensor_parallel;
  } else {
    return one_device;
  }
}

/// An architecture whose ranks have slices. As aliases, these crash nvcc.
template <architecture Architecture, const auto& Rules>
struct tensor_program : program<Architecture, Rules, policy_of<Architecture>()> {};

/// What splitting needs to know of an architecture.
struct split_graphs {
  preparation how;
  std::span<const placement> policy;
  std::span<const graph_view> by_tensor;  ///< Unfused, like the next.
  std::span<const graph_view> by_layer;
};

template <architecture Architecture> split_graphs split_graphs_of() {
  return {preparation_of<Architecture>(), policy_of<Architecture>(), tensor_program<Architecture, no_rules>::graphs,
          layer_program<Architecture, no_rules>::graphs};
}

/// How a back end runs a rank of an architecture.
struct rank_maker {
  int usual_batch;
  int gpus;  ///< 0 for the CPU.
  std::vector<std::shared_ptr<communicator>> (*link)(const options&);
  std::size_t (*link_bytes)(int ranks);  ///< What each of those takes on its device.
  std::unique_ptr<backend> (*start)(bound_model&&, const options&, int gpu);
  plan_report (*describe)(bound_model&&, const options&, int gpu);
  std::string (*connect)(std::span<const int> gpus) = nullptr;  ///< Says why copies between them go through the host.
};

/// `cpu` makes a first rank, for the layers that `options::gpu_layers` leaves out.
TGRAPH_COMPILED_ONCE model load_ranks(const split_graphs& graphs, const rank_maker& maker, const checkpoint& file,
                                      const options& wanted, const rank_maker* cpu = nullptr);
TGRAPH_COMPILED_ONCE plan_report describe_ranks(const split_graphs& graphs, const rank_maker& maker,
                                                const checkpoint& file, const options& wanted,
                                                const rank_maker* cpu = nullptr);

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/split/programs.ipp>
#endif
