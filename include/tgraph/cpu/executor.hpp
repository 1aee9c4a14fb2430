#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cpu/stage_kind.hpp>

#include <memory>

namespace tgraph::cpu::detail {

TGRAPH_COMPILED_ONCE std::unique_ptr<backend> make_executor(bound_model&& bound, const compiled_program& code,
                                                            const options& wanted);

TGRAPH_COMPILED_ONCE plan_report describe_executor(bound_model&& bound, const compiled_program& code,
                                                   const options& wanted);

}  // namespace tgraph::cpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cpu/executor.ipp>
#endif
