#pragma once

#include <tgraph/plan/plan.hpp>

#include <span>
#include <string>
#include <vector>

namespace tgraph::detail {

/// Leaving the persistent kernel and coming back costs about what it saves on so many stages.
inline constexpr int least_persistent_stages = 8;

/// Cuts stages into runs, given for each why the persistent kernel cannot run it, or nothing if it can.
inline std::vector<run> cut_into_runs(std::span<const std::string> obstacles) {
  const int stages = static_cast<int>(obstacles.size());
  std::vector<run> runs;
  for (int first = 0, end = 0; first < stages; first = end) {
    const bool is_clear = obstacles[first].empty();
    while (end < stages && obstacles[end].empty() == is_clear) ++end;
    if (is_clear && end - first >= lesser(least_persistent_stages, stages)) {
      runs.push_back({lowering::persistent, first, end});
      continue;
    }
    if (runs.empty() || runs.back().how != lowering::kernels) runs.push_back({lowering::kernels, first, end});
    runs.back().end = end;
    if (runs.back().reason.empty()) runs.back().reason = obstacles[first];
  }
  return runs;
}

/// The activations that cross a run's ends.
struct run_boundary {
  std::vector<stage_operand> entering;  ///< It reads them, and an earlier run wrote them.
  std::vector<stage_operand> leaving;   ///< It reads or writes them, and a later run reads them.
};

inline run_boundary boundary_of(const plan& whole, const run& part) {
  const auto has = [](std::span<const stage_operand> values, const stage_operand& wanted) {
    for (const stage_operand& each : values)
      if (each.activation == wanted.activation) return true;
    return false;
  };
  std::vector<stage_operand> touched;
  run_boundary found;
  for (int index = part.first; index < part.end; ++index) {
    for (const stage_operand& input : whole.stages[index].operands)
      if (input.is_activation() && !has(touched, input)) found.entering.push_back(touched.emplace_back(input));
    for (const stage_operand& result : whole.stages[index].results)
      if (result.is_activation()) touched.push_back(result);
  }
  for (const stage& later : std::span(whole.stages).subspan(part.end))
    for (const stage_operand& input : later.operands)
      if (input.is_activation() && has(touched, input) && !has(found.leaving, input)) found.leaving.push_back(input);
  return found;
}

}  // namespace tgraph::detail
