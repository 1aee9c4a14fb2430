#pragma once

#include <tgraph/plan/program.hpp>
#include <tgraph/rules/sets.hpp>
#include <tgraph/runtime/model.hpp>
#include <tgraph/webgpu/executor.hpp>

namespace tgraph::webgpu {

/// Loads a checkpoint onto the system's fastest WebGPU adapter. `options::device` does not apply. Link
/// `tgraph::webgpu`, and compile the call with the C++ compiler, not with nvcc.
template <architecture Architecture, const auto& Rules = rules::batch>
model load(const checkpoint& file, const options& wanted = {}) {
  return model(detail::make_executor(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                                     detail::compiled<detail::program<Architecture, Rules>>, wanted));
}

/// What `load` would run and how much memory it would take.
template <architecture Architecture, const auto& Rules = rules::batch>
plan_report describe(const checkpoint& file, const options& wanted = {}) {
  return detail::describe_executor(detail::bind<Architecture>(file, wanted, detail::usual_batch),
                                   detail::compiled<detail::program<Architecture, Rules>>, wanted);
}

}  // namespace tgraph::webgpu
