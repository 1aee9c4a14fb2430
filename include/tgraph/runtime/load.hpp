#pragma once

#include <tgraph/cpu/attention.hpp>
#include <tgraph/cpu/embedding.hpp>
#include <tgraph/cpu/experts.hpp>
#include <tgraph/cpu/head_steps.hpp>
#include <tgraph/cpu/own_kernel.hpp>
#include <tgraph/cpu/pointwise.hpp>
#include <tgraph/cpu/projection.hpp>
#include <tgraph/cpu/recurrent.hpp>
#include <tgraph/cpu/rowwise.hpp>
#include <tgraph/cpu/stage_kind.hpp>
#include <tgraph/cpu/tap.hpp>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::cpu {
namespace detail {

template <int = 0>
std::unique_ptr<tgraph::detail::backend> make_executor(bound_model&& bound, std::span<const graph_view> graphs,
                                                       const stage_kind* kinds, const options& wanted);
template <int = 0>
model start_executor(bound_model&& bound, std::span<const graph_view> graphs, const stage_kind* kinds,
                     const options& wanted);
template <int = 0>
plan_report describe_executor(bound_model&& bound, std::span<const graph_view> graphs, const stage_kind* kinds,
                              const options& wanted);

}  // namespace detail

/// Loads a checkpoint for the CPU. `options::device` and `options::lowering` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  using program = detail::program<Architecture, Rules>;
  return detail::start_executor(detail::bind<Architecture>(file, wanted), program::graphs,
                                detail::kinds_of<typename program::stages>, wanted);
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  using program = detail::program<Architecture, Rules>;
  return detail::describe_executor(detail::bind<Architecture>(file, wanted), program::graphs,
                                   detail::kinds_of<typename program::stages>, wanted);
}

}  // namespace tgraph::cpu

// tgraph::runtime has the executor and the arithmetic, which spares every other file them and the processor's
// intrinsics.
#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cpu/attention_rows.hpp>
#include <tgraph/cpu/executor.hpp>
#include <tgraph/cpu/products.hpp>
#endif
