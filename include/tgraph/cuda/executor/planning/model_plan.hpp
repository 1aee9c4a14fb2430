#pragma once

#include <tgraph/cuda/executor/planning/memory_layout.hpp>
#include <tgraph/cuda/executor/planning/step_plan.hpp>
#include <tgraph/plan/report.hpp>

#include <optional>
#include <string>

namespace tgraph::gpu::detail {

inline constexpr int usual_batch = 2048;

/// Everything that is decided about a model on a GPU, before any memory is taken. What it accepts can be launched.
struct model_plan {
  TGRAPH_COMPILED_ONCE model_plan(bound_model&& bound, const recorded_model& code, device_limits limits,
                                  lowering wanted);
  model_plan(const model_plan&) = delete;
  model_plan& operator=(const model_plan&) = delete;

  /// Says in `to` that decoding is left to the kernels lowering, and why.
  TGRAPH_COMPILED_ONCE void report_kernels(plan_report& to, const std::string& reason) const;

  bound_model model;
  device_limits gpu;
  device_limits own_part;  ///< Of the GPU, for the persistent kernel. Ranks that wait for each other there divide it.
  weights_layout weights;
  step_plan decode;                     ///< For up to 16 tokens, or for one of each sequence.
  step_plan prefill;                    ///< For any other step.
  std::optional<step_plan> persistent;  ///< In place of `decode`, for as many tokens as it takes.
  int most_extra_tasks = decode_task::most_extra(1);
  bool sorts_short_steps = false;  ///< See `least_sorted_sequences`.
  work_space_needs work_space{};
  plan_report report;

 private:
  TGRAPH_COMPILED_ONCE std::string plan_persistent_runs(const recorded_program& program, lowering wanted);
  TGRAPH_COMPILED_ONCE void report_runs();
  TGRAPH_COMPILED_ONCE void size_memory();
};

TGRAPH_COMPILED_ONCE plan_report describe_on(device_limits gpu, bound_model&& bound, const recorded_model& code,
                                             const options& wanted);

}  // namespace tgraph::gpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/executor/planning/model_plan.ipp>
#endif
