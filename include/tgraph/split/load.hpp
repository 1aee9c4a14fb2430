#pragma once

#include <tgraph/cpu/collectives.hpp>
#include <tgraph/runtime/load.hpp>
#include <tgraph/split/programs.hpp>
#include <tgraph/split/threads.hpp>

namespace tgraph::cpu {
namespace detail {

template <architecture Architecture, const auto& Rules> rank_maker rank_maker_for() {
  static constexpr auto with_code = [](const options& wanted, auto use) {
    using by_tensor = tensor_program<Architecture, Rules>;
    using by_layer = layer_program<Architecture, Rules>;
    if (wanted.split_mode == split_mode::layer) return use(by_layer::graphs, kinds_of<typename by_layer::stages>);
    return use(by_tensor::graphs, kinds_of<typename by_tensor::stages>);
  };
  return {usual_cpu_batch,
          0,
          [](const options& wanted) { return thread_communicator::make(static_cast<int>(wanted.split.size())); },
          [](int /*ranks*/) { return std::size_t{0}; },
          [](bound_model&& bound, const options& wanted, int /*gpu*/) {
            return with_code(wanted, [&](std::span<const graph_view> graphs, const stage_kind* kinds) {
              return make_executor(std::move(bound), graphs, kinds, wanted);
            });
          },
          [](bound_model&& bound, const options& wanted, int /*gpu*/) {
            return with_code(wanted, [&](std::span<const graph_view> graphs, const stage_kind* kinds) {
              return describe_executor(std::move(bound), graphs, kinds, wanted);
            });
          }};
}

}  // namespace detail

/// Like `load`, for options that have a split. An illegal `tensor_parallel` policy is a compile error here.
template <architecture Architecture, const auto& Rules = rules::batch>
model load_split(const checkpoint& file, const options& wanted) {
  return detail::load_ranks(detail::split_graphs_of<Architecture>(), detail::rank_maker_for<Architecture, Rules>(),
                            file, wanted);
}

template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe_split(const checkpoint& file, const options& wanted) {
  return detail::describe_ranks(detail::split_graphs_of<Architecture>(), detail::rank_maker_for<Architecture, Rules>(),
                                file, wanted);
}

}  // namespace tgraph::cpu

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/split/split_model.hpp>
#endif
