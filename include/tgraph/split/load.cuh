#pragma once

#include <tgraph/cuda/collectives/collectives.cuh>
#include <tgraph/runtime/load.cuh>
#include <tgraph/split/programs.hpp>
#include <tgraph/split/streams.cuh>

namespace tgraph::gpu {
namespace detail {

template <class Op>
concept runs_in_step_kernel =
    streams<body<Op>> || std::derived_from<Op, ops::projection> || std::derived_from<Op, ops::expert_projection>;

/// The step kernel of the whole model serves a rank too, unless the split has led to other fusions.
template <operation... Known> constexpr auto step_kernel_ops(type_list<Known...> known, type_list<> /*stages*/) {
  return known;
}

template <operation... Known, operation First, operation... Rest>
constexpr auto step_kernel_ops(type_list<Known...> known, type_list<First, Rest...> /*stages*/) {
  if constexpr (runs_in_step_kernel<First> && !(std::same_as<stand_in<First>, stand_in<Known>> || ...)) {
    return step_kernel_ops(type_list<Known..., First>{}, type_list<Rest...>{});
  } else {
    return step_kernel_ops(known, type_list<Rest...>{});
  }
}

template <class Whole, class Decoding, class Batch> compiled_model compile_beside() {
  using ops = decltype(step_kernel_ops(typename Whole::stages{}, typename Decoding::stages{}));
  return {erase(Decoding::graphs, typename Decoding::stages{}, ops{}),
          erase(Batch::graphs, typename Batch::stages{}, ops{})};
}

template <architecture Architecture, const auto& Rules> compiled_model compile_rank(split_mode mode) {
  using whole = program<Architecture, rules::for_decoding<Rules>>;
  if (mode == split_mode::layer)
    return compile_beside<whole, layer_program<Architecture, rules::for_decoding<Rules>>,
                          layer_program<Architecture, Rules>>();
  return compile_beside<whole, tensor_program<Architecture, rules::for_decoding<Rules>>,
                        tensor_program<Architecture, Rules>>();
}

inline int count_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "counting the GPUs");
  return count;
}

/// Rank `r` gets the GPU `r`, and they go round again if there are more ranks than GPUs.
inline std::vector<std::shared_ptr<communicator>> link_streams(const options& wanted) {
  const int ranks = static_cast<int>(wanted.split.size());
  std::vector<int> gpus(ranks);
  for (int rank = 0; rank < ranks; ++rank) gpus[rank] = rank % count_gpus();
  return stream_communicator::make(gpus, usual_patience_seconds, wanted.allocator);
}

template <architecture Architecture, const auto& Rules> rank_maker rank_maker_for() {
  static_cast<void>(card());  // It says why there is none.
  return {usual_batch,
          count_gpus(),
          link_streams,
          stream_communicator::bytes_each,
          [](bound_model&& bound, const options& wanted, int gpu) {
            const device_scope scope(gpu);
            return make_executor(std::move(bound), compile_rank<Architecture, Rules>(wanted.split_mode), wanted);
          },
          [](bound_model&& bound, const options& wanted, int gpu) {
            const device_scope scope(gpu);
            return describe_executor(std::move(bound), compile_rank<Architecture, Rules>(wanted.split_mode), wanted);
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

}  // namespace tgraph::gpu

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/split/split_model.hpp>
#endif
