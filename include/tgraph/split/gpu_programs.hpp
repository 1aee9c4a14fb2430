#pragma once

#include <tgraph/runtime/gpu_programs.hpp>
#include <tgraph/split/programs.hpp>

// A split architecture as a GPU's plans see it. None of this needs nvcc or a GPU.
namespace tgraph::gpu::detail {

template <architecture Architecture, const auto& Rules> const recorded_model& recorded_rank(split_mode mode) {
  if (mode == split_mode::layer)
    return recorded<layer_program<Architecture, rules::for_decoding<Rules>>, layer_program<Architecture, Rules>>;
  return recorded<tensor_program<Architecture, rules::for_decoding<Rules>>, tensor_program<Architecture, Rules>>;
}

/// Plans for a GPU of the kind that `options::target` names for each rank.
template <architecture Architecture, const auto& Rules> rank_maker target_rank_maker() {
  const auto describe = [](bound_model&& bound, const options& own, int /*gpu*/) {
    return describe_on(limits_of_target(own.target), std::move(bound),
                       recorded_rank<Architecture, Rules>(own.split_mode), own);
  };
  return {usual_batch, most_ranks, nullptr, inbox_bytes, nullptr, describe};
}

}  // namespace tgraph::gpu::detail
