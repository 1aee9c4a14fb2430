#pragma once

#include <tgraph/cuda/executor/stage_list.cuh>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::gpu::detail {

/// Everything that was compiled for an architecture.
struct compiled_model {
  erased_program decoding;
  erased_program batch;
};

// These are in executor.cuh.
template <int = 0>
std::unique_ptr<tgraph::detail::backend> make_executor(bound_model&&, const compiled_model&, const options&);
template <int = 0> model start_executor(bound_model&&, const compiled_model&, const options&);
template <int = 0> plan_report describe_executor(bound_model&&, const compiled_model&, const options&);

}  // namespace tgraph::gpu::detail
