#pragma once

#include <tgraph/cuda/records.hpp>
#include <tgraph/plan/program.hpp>
#include <tgraph/rules/sets.hpp>

// An architecture as a GPU's plans see it. None of this needs nvcc or a GPU.
namespace tgraph::gpu::detail {

template <architecture Architecture, const auto& Rules>
struct decode_program : program<Architecture, rules::for_decoding<Rules>> {};

/// Plans for the GPU that `options::target` names.
template <architecture Architecture, const auto& Rules>
plan_report describe_for_target(bound_model&& bound, const options& wanted) {
  return describe_on(limits_of_target(wanted.target), std::move(bound),
                     recorded<decode_program<Architecture, Rules>, program<Architecture, Rules>>, wanted);
}

}  // namespace tgraph::gpu::detail
