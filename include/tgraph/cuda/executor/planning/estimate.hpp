#pragma once

#include <tgraph/cuda/device/limits.hpp>

#include <tgraph/plan/plan.hpp>

#include <string_view>

namespace tgraph::gpu::detail {

/// What a step of one token costs at the start of a text. docs/devices.md compares it with measured models.
inline step_estimate estimate_step(const plan& step, const rank_place& place, const device_limits& gpu) {
  constexpr double share_of_bandwidth = 0.92;
  constexpr double stage_microseconds = 1.5;
  step_estimate found;
  for (const stage& each : step.stages) {
    found.exchanges += each.joins_ranks ? 1 : 0;
    double matrices = 1;  // Of experts, as many as are chosen.
    for (const auto* values : {&each.operands, &each.results})
      for (const stage_operand& value : *values)
        if (value.key.name == "chosen") matrices = value.shape.size();
    for (const stage_operand& value : each.operands) {
      if (value.key.name != "matrix") continue;
      const format_info& format = *find_format(value.format);
      const double count = each.name == std::string_view("stacked_matmul") ? value.number : matrices;
      found.bytes += count * value.shape.rows * value.shape.columns * format.block_bytes / format.block_values;
    }
  }
  found.microseconds = 1e-3 * found.bytes * place.sharers / (share_of_bandwidth * gpu.bytes_per_nanosecond) +
                       stage_microseconds * static_cast<double>(step.stages.size());
  return found;
}

}  // namespace tgraph::gpu::detail
