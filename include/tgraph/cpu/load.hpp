#pragma once

#include <tgraph/cpu/attention.hpp>
#include <tgraph/cpu/embedding.hpp>
#include <tgraph/cpu/engine.hpp>
#include <tgraph/cpu/head_steps.hpp>
#include <tgraph/cpu/pointwise.hpp>
#include <tgraph/cpu/projection.hpp>
#include <tgraph/cpu/rowwise.hpp>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::cpu {

/// Loads a checkpoint for the CPU. `options::device` and `options::lowering` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  using program = detail::program<Architecture, Rules>;
  return model(std::make_unique<detail::engine>(detail::bind<Architecture>(file, wanted), program::graphs,
                                                detail::kinds_of<typename program::stages>, wanted));
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  using program = detail::program<Architecture, Rules>;
  return detail::schedule(detail::bind<Architecture>(file, wanted), program::graphs,
                          detail::kinds_of<typename program::stages>, wanted)
      .report;
}

}  // namespace tgraph::cpu
