#pragma once

#include <tgraph/cuda/executor/planning/estimate.hpp>
#include <tgraph/cuda/executor/planning/model_plan.hpp>
#include <tgraph/plan/describe.hpp>

#include <algorithm>
#include <utility>

namespace tgraph::gpu::detail {

inline int most_decode_rows(const model_info& info) {
  return lesser(info.batch, greater(most_decode_tokens, lesser(info.sequences, most_segments)));
}

/// Each token needs room for all its activations, so there is room for 16 only if a step may well have so many.
inline int most_persistent_tokens(const model_info& info) {
  return lesser(info.batch, info.sequences * info.snapshots > 8 ? most_decode_tokens : 8);
}

inline std::vector<stage_report> describe_stages(const bound_model& model, const recorded_program& program,
                                                 const step_plan& planned) {
  std::vector<stage_report> reports = tgraph::detail::describe_stages(model, program.graphs);
  for (std::size_t index = 0; index < planned.stages.size(); ++index) {
    int& most = reports[planned.stages[index].kind].shared_bytes;
    most = greater(most, least_shared_bytes(planned.needs[index], planned.record_stride));
  }
  return reports;
}

TGRAPH_COMPILED_ONCE model_plan::model_plan(bound_model&& bound, const recorded_model& code, device_limits limits,
                                            lowering wanted)
    : model(std::move(bound)),
      gpu(std::move(limits)),
      own_part(gpu.divided_by(model.place.sharers)),
      weights(model),
      decode(model, code.decode, gpu, most_decode_rows(model.info), lowering::kernels),
      prefill(model, code.prefill, gpu, model.info.batch, lowering::kernels),
      report{
          model.info, {}, describe_stages(model, code.decode, decode), describe_stages(model, code.prefill, prefill)} {
  report.model.device = gpu.name;
  report.model.host_expert_layers = model.host_expert_layers;
  report.model.cached_experts = decode.expert_cache.most_slots();
  report.free_bytes = gpu.free_bytes;
  report.has_unified_memory = gpu.is_integrated;
  if (gpu.capability == 90 && !gpu.has_wgmma)
    report.model.fallbacks.push_back(
        "prefill does without wgmma, as this program was not built with -DCMAKE_CUDA_ARCHITECTURES=90a");

  // An encoder never decodes. A drafter of blocks must skip its later layers in some steps, and the persistent kernel
  // runs them all.
  if (model.info.is_encoder || model.info.block_size > 0) wanted = lowering::kernels;
  const std::string obstacle = wanted == lowering::kernels ? "" : plan_persistent_runs(code.decode, wanted);
  require(persistent || wanted != lowering::persistent, "the persistent kernel cannot run: ", obstacle);
  persistent ? report_runs() : report_kernels(report, obstacle);
  sorts_short_steps = gpu.has_wgmma && wanted != lowering::persistent && !model.info.is_recurrent &&
                      std::ranges::any_of(decode.needs, &stage_needs::shares_experts);
  size_memory();
  report.estimate = estimate_step(decode, model.place, gpu);
}

/// Returns why there are none, if so.
TGRAPH_COMPILED_ONCE std::string model_plan::plan_persistent_runs(const recorded_program& program, lowering wanted) {
  if (!gpu.has_cooperative_launch) return concatenate("the ", gpu.name, " cannot launch cooperative kernels");
  if (wanted == lowering::automatic && !is_known_generation(gpu.capability))
    return concatenate("nothing is known of its speed on sm_", gpu.capability, ", where it has to be asked for");
  if (!model.place.obstacle.empty()) return model.place.obstacle;
  if (own_part.multiprocessors < most_decode_tokens && model.place.sharers > 1)
    return concatenate(model.place.sharers, " ranks share the ", gpu.name);
  step_plan planned(model, program, own_part, most_persistent_tokens(model.info), lowering::persistent);
  if (!planned.has_persistent_run()) return planned.runs[0].reason;
  if (planned.inbox_cells > 0 && planned.runs.size() > 1)
    return "ranks cannot leave it, but " + planned.runs[planned.runs[0].reason.empty() ? 1 : 0].reason;
  persistent.emplace(std::move(planned));
  return {};
}

TGRAPH_COMPILED_ONCE void model_plan::report_kernels(plan_report& to, const std::string& reason) const {
  to.model.lowering = "kernels";
  to.runs = {{"kernels", decode.stages[0].section, static_cast<int>(decode.stages.size()), reason}};
  if (!reason.empty()) to.model.fallbacks.push_back("decoding does without the persistent kernel: " + reason);
}

TGRAPH_COMPILED_ONCE void model_plan::report_runs() {
  report.model.lowering = "persistent";
  int interruptions = 0;
  for (const run& part : persistent->runs) {
    const bool is_persistent = part.how == lowering::persistent;
    report.runs.push_back({is_persistent ? "persistent" : "kernels", persistent->stages[part.first].section,
                           part.end - part.first, part.reason});
    if (!is_persistent && interruptions++ == 0)
      report.model.fallbacks.push_back("decoding leaves the persistent kernel where " + part.reason);
  }
  const int likely_tokens = lesser(most_persistent_tokens(model.info), model.info.sequences * model.info.snapshots);
  if (persistent->most_tokens < likely_tokens)
    report.model.fallbacks.push_back(concatenate("steps of ", persistent->most_tokens + 1,
                                                 " tokens or more do without the persistent kernel: a stage needs too "
                                                 "much shared memory for them, or reads a strided view"));
}

TGRAPH_COMPILED_ONCE void model_plan::size_memory() {
  work_space.shared = weights.piece_bytes;
  for (const step_plan* each : {&decode, &prefill}) {
    work_space.shared = greater(work_space.shared, each->own_bytes + each->kernel_scratch_bytes);
    work_space.records += 2 * round_up(each->records_bytes(), memory_alignment);
    for (const stage_needs& stage : each->needs)
      most_extra_tasks = lesser(most_extra_tasks, decode_task::most_extra(greater(stage.attention_bundles, 1)));
  }
  if (persistent) {
    work_space.shared = greater(work_space.shared, persistent->kernel_scratch_bytes);
    work_space.persistent = persistent->own_bytes;
    work_space.inbox = sizeof(std::uint64_t) * persistent->inbox_cells;
    work_space.records += 2 * round_up(persistent->records_bytes(), memory_alignment);
  }
  const device_layout sizes({}, model, work_space);
  report.memory = {weights.bytes + decode.expert_cache.bytes, sizes.shared, sizes.end - sizes.shared,
                   greater<std::size_t>(pinned_layout({}, model, gpu.multiprocessors).end, 2 * weights.piece_bytes),
                   weights.in_host.bytes};
}

TGRAPH_COMPILED_ONCE plan_report describe_on(device_limits gpu, bound_model&& bound, const recorded_model& code,
                                             const options& wanted) {
  return model_plan(std::move(bound), code, std::move(gpu), wanted.lowering).report;
}

}  // namespace tgraph::gpu::detail
