#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/webgpu/stage_kind.hpp>

#include <memory>

namespace tgraph::webgpu {

/// Whether there is an adapter that is real hardware. A software driver can still be asked for.
bool is_available();

namespace detail {

inline constexpr int usual_batch = 512;

std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_program& code, const options& wanted);
plan_report describe_executor(bound_model&& bound, const compiled_program& code, const options& wanted);

}  // namespace detail

}  // namespace tgraph::webgpu
