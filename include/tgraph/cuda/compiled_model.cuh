#pragma once

#include <tgraph/cuda/stage_list.cuh>
#include <tgraph/runtime/model.hpp>

#include <memory>

namespace tgraph::gpu::detail {

/// Everything that was compiled for an architecture.
struct compiled_model {
  erased_program decoding;
  erased_program batch;
};

// These are in engine.cuh.
template <int = 0>
std::unique_ptr<tgraph::detail::engine> make_engine(bound_model&&, const compiled_model&, const options&);
template <int = 0> model start_engine(bound_model&&, const compiled_model&, const options&);
template <int = 0> plan_report describe_engine(bound_model&&, const compiled_model&, const options&);

}  // namespace tgraph::gpu::detail
