#pragma once

#include <tgraph/cpu/attention/attention.hpp>
#include <tgraph/cpu/attention/head_steps.hpp>
#include <tgraph/cpu/attention/sparse.hpp>
#include <tgraph/cpu/embedding.hpp>
#include <tgraph/cpu/executor.hpp>
#include <tgraph/cpu/matmul/experts.hpp>
#include <tgraph/cpu/matmul/head_matmul.hpp>
#include <tgraph/cpu/matmul/low_rank.hpp>
#include <tgraph/cpu/matmul/projection.hpp>
#include <tgraph/cpu/own_kernel.hpp>
#include <tgraph/cpu/pointwise.hpp>
#include <tgraph/cpu/pool.hpp>
#include <tgraph/cpu/recurrent.hpp>
#include <tgraph/cpu/rowwise.hpp>
#include <tgraph/cpu/tap.hpp>
#include <tgraph/plan/program.hpp>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>

namespace tgraph::cpu {

/// Loads a checkpoint for the CPU. `options::device` and `options::lowering` do not apply.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  return model(detail::make_executor(detail::bind<Architecture>(file, wanted),
                                     detail::compiled<detail::program<Architecture, Rules>>, wanted));
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  return detail::describe_executor(detail::bind<Architecture>(file, wanted),
                                   detail::compiled<detail::program<Architecture, Rules>>, wanted);
}

}  // namespace tgraph::cpu
