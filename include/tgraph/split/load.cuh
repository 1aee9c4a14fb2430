#pragma once

#include <tgraph/cuda/collectives/collectives.cuh>
#include <tgraph/runtime/load.cuh>
#include <tgraph/split/gpu_programs.hpp>
#include <tgraph/split/streams.cuh>

namespace tgraph::gpu {
namespace detail {

template <architecture Architecture, const auto& Rules, class Kernels> compiled_model compile_rank(split_mode mode) {
  if (mode == split_mode::layer)
    return Kernels::template compile<layer_program<Architecture, rules::for_decoding<Rules>>,
                                     layer_program<Architecture, Rules>>();
  return Kernels::template compile<tensor_program<Architecture, rules::for_decoding<Rules>>,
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

/// It only plans, and so needs no kernels.
template <architecture Architecture, const auto& Rules> rank_maker rank_planner() {
  static_cast<void>(current_gpu());  // It says why there is none.
  const auto describe = [](bound_model&& bound, const options& own, int gpu) {
    const device_scope scope(gpu);
    return describe_on(current_gpu(), std::move(bound), recorded_rank<Architecture, Rules>(own.split_mode), own);
  };
  return {usual_batch, count_gpus(), link_streams, inbox_bytes, nullptr, describe, [](std::span<const int> gpus) {
            return connect_gpus(gpus);
          }};
}

template <architecture Architecture, const auto& Rules, class Kernels> rank_maker rank_loader() {
  rank_maker maker = rank_planner<Architecture, Rules>();
  maker.start = [](bound_model&& bound, const options& own, int gpu) {
    const device_scope scope(gpu);
    return make_executor(std::move(bound), compile_rank<Architecture, Rules, Kernels>(own.split_mode), own);
  };
  return maker;
}

}  // namespace detail

/// Like `load`, for options that have a split. An illegal `tensor_parallel` policy is a compile error here.
template <architecture Architecture, const auto& Rules = rules::batch>
model load_split(const checkpoint& file, const options& wanted) {
  using namespace detail;
  return load_ranks(split_graphs_of<Architecture>(),
                    rank_loader<Architecture, Rules, own_kernels<Architecture, Rules>>(), file, wanted);
}

template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe_split(const checkpoint& file, const options& wanted) {
  using namespace detail;
  const rank_maker maker =
      wanted.target.empty() ? rank_planner<Architecture, Rules>() : target_rank_maker<Architecture, Rules>();
  return describe_ranks(split_graphs_of<Architecture>(), maker, file, wanted);
}

}  // namespace tgraph::gpu
