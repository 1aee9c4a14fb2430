#pragma once

// Single ops on arrays in host memory. <tgraph/arrays.cuh> adds the GPU.
#include <tgraph/arrays/attention.hpp>
#include <tgraph/arrays/dequantize.hpp>
#include <tgraph/arrays/map.hpp>
#include <tgraph/arrays/rope.hpp>
#include <tgraph/arrays/rows.hpp>
#include <tgraph/ops/activations.hpp>

namespace tgraph::arrays {

/// Runs an op at once, on the calling thread.
struct on_host {
  static constexpr bool is_executor = true;

  static void for_each(std::int64_t count, const auto& work) {
    for (std::int64_t index = 0; index < count; ++index) work(index);
  }
  static void for_each_team(std::int64_t count, int /*width*/, const auto& work) {
    for (std::int64_t index = 0; index < count; ++index) work(detail::single_thread{}, index);
  }
  static bool copy_pitched(auto... /*block*/) { return false; }
};

}  // namespace tgraph::arrays
