#pragma once

#include <tgraph/cpu/collectives.hpp>
#include <tgraph/runtime/load.hpp>
#include <tgraph/split/programs.hpp>
#include <tgraph/split/threads.hpp>

namespace tgraph::cpu {
namespace detail {

template <architecture Architecture, const auto& Rules> const compiled_program& rank_program(split_mode mode) {
  return mode == split_mode::layer ? compiled<layer_program<Architecture, Rules>>
                                   : compiled<tensor_program<Architecture, Rules>>;
}

template <architecture Architecture, const auto& Rules> rank_maker rank_maker_for() {
  return {usual_cpu_batch,
          0,
          [](const options& wanted) { return thread_communicator::make(static_cast<int>(wanted.split.size())); },
          [](int /*ranks*/) { return std::size_t{0}; },
          [](bound_model&& bound, const options& wanted, int /*gpu*/) {
            return make_executor(std::move(bound), rank_program<Architecture, Rules>(wanted.split_mode), wanted);
          },
          [](bound_model&& bound, const options& wanted, int /*gpu*/) {
            return describe_executor(std::move(bound), rank_program<Architecture, Rules>(wanted.split_mode), wanted);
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
