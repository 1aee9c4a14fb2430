#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cuda/executor/compiled_model.cuh>
#include <tgraph/cuda/executor/current_gpu.cuh>
#include <tgraph/cuda/executor/planning/model_plan.hpp>

#include <memory>

namespace tgraph::gpu::detail {

/// Loads a model onto the current GPU.
TGRAPH_COMPILED_ONCE std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_model& code,
                                                            const options& wanted);

}  // namespace tgraph::gpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/executor/executor.ipp>
#endif
