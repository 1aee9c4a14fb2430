#pragma once

#include <tgraph/cuda/attention.cuh>
#include <tgraph/cuda/embedding.cuh>
#include <tgraph/cuda/engine.cuh>
#include <tgraph/cuda/pointwise.cuh>
#include <tgraph/cuda/projection.cuh>
#include <tgraph/cuda/rowwise.cuh>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::gpu {
namespace detail {

template <architecture Architecture, const auto& Rules>
std::unique_ptr<engine> plan_engine(const checkpoint& file, const options& wanted) {
  using decoding = program<Architecture, rules::for_decoding<Rules>>;
  using batch = program<Architecture, Rules>;
  constexpr typename decoding::stages decoding_stages{};
  const compiled_model code{erase(decoding::graphs, decoding_stages, decoding_stages),
                            erase(batch::graphs, typename batch::stages{}, decoding_stages)};
  return std::make_unique<engine>(bind<Architecture>(file, wanted, 2048), code, wanted);
}

}  // namespace detail

/// Whether the current CUDA device is one that this program has code for.
inline bool is_available() {
  try {
    return detail::card().multiprocessors > 0;
  } catch (const error&) {
    return false;
  }
}

/// Loads a checkpoint onto the current CUDA device. `options::device` and `options::threads` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  auto engine = detail::plan_engine<Architecture, Rules>(file, wanted);
  engine->load(wanted.progress);
  return model(std::move(engine));
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  return detail::plan_engine<Architecture, Rules>(file, wanted)->report;
}

}  // namespace tgraph::gpu
