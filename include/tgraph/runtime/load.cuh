#pragma once

#include <tgraph/cuda/attention/attention.cuh>
#include <tgraph/cuda/common_stages.cuh>
#include <tgraph/cuda/elementwise/embedding.cuh>
#include <tgraph/cuda/elementwise/own_kernel.cuh>
#include <tgraph/cuda/elementwise/pointwise.cuh>
#include <tgraph/cuda/elementwise/rowwise.cuh>
#include <tgraph/cuda/elementwise/tap.cuh>
#include <tgraph/cuda/executor/compiled_model.cuh>
#include <tgraph/cuda/experts/experts.cuh>
#include <tgraph/cuda/matmul/projection.cuh>
#include <tgraph/cuda/recurrent/recurrent.cuh>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::gpu {
namespace detail {

inline constexpr int usual_batch = 2048;

template <architecture Architecture, const auto& Rules> compiled_model compile() {
  using decoding = program<Architecture, rules::for_decoding<Rules>>;
  using batch = program<Architecture, Rules>;
  constexpr typename decoding::stages decoding_stages{};
  return {erase(decoding::graphs, decoding_stages, decoding_stages),
          erase(batch::graphs, typename batch::stages{}, decoding_stages)};
}

}  // namespace detail

/// Loads a checkpoint onto the current CUDA device. `options::device` and `options::threads` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  return detail::start_executor(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                                detail::compile<Architecture, Rules>(), wanted);
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  return detail::describe_executor(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                                   detail::compile<Architecture, Rules>(), wanted);
}

}  // namespace tgraph::gpu

// tgraph::runtime has the executor, which spares every other file some of its compile time.
#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/executor/executor.cuh>
#endif
