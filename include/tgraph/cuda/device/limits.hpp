#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/cuda/device/arithmetic.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace tgraph::gpu::detail {

/// All that a plan needs to know of a GPU, and of the code that would run on it.
struct device_limits {
  std::string name;
  int capability = 0;  ///< 90 for Hopper.
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most for one block.
  int l2_bytes = 0;
  double bytes_per_nanosecond = 0;
  int compiled_for = 0;  ///< The capability of the code, which may be older.
  bool has_wgmma = false;
  bool has_cooperative_launch = true;
  std::size_t free_bytes = 0;  ///< 0 if that is not known.
  bool is_integrated = false;  ///< It shares the host's memory.

  bool has_dependent_launch() const { return compiled_for >= 90; }
  bool has_fp8() const { return compiled_for >= 89; }

  device_limits divided_by(int sharers) const {
    device_limits part = *this;
    part.multiprocessors /= sharers;
    part.bytes_per_nanosecond /= sharers;
    return part;
  }
};

/// A generation of GPUs, by its best-known member.
struct generation {
  int capability;
  const char* example;
  int multiprocessors;
  int shared_kibibytes;
  int l2_mebibytes;
  int gigabytes_per_second;
};

/// Those on which the persistent kernel is the default: docs/gpus.md has the measurements behind that.
// clang-format off
inline constexpr generation generations[] = {
    { 80, "A100",     108, 163,  40, 2039},
    { 86, "RTX 3090",  82,  99,   6,  936},
    { 89, "RTX 4090", 128,  99,  72, 1008},
    { 90, "H100",     132, 227,  50, 3352},
    {100, "B200",     148, 227, 126, 7672},
    {120, "RTX 5090", 170,  99,  96, 1792},
};
// clang-format on

inline bool is_known_generation(int capability) {
  for (const generation& each : generations)
    if (each.capability == capability) return true;
  return false;
}

/// The GPU that `options::target` names, with code that was built for it.
inline device_limits limits_of_target(std::string_view target) {
  std::string known;
  for (const generation& each : generations) {
    const std::string name = concatenate("sm_", each.capability);
    if (name == target)
      return {.name = concatenate(name, " (", each.example, ")"),
              .capability = each.capability,
              .multiprocessors = each.multiprocessors,
              .shared_bytes = each.shared_kibibytes << 10,
              .l2_bytes = each.l2_mebibytes << 20,
              .bytes_per_nanosecond = static_cast<double>(each.gigabytes_per_second),
              .compiled_for = each.capability,
              .has_wgmma = each.capability == 90};
    known += known.empty() ? name : ", " + name;
  }
  fail("the target \"", target, "\" is not one of ", known);
}

}  // namespace tgraph::gpu::detail
