#pragma once

#include <cstdint>

namespace tgraph::gpu::detail {

/// What tensor cores multiply. The 8-bit ones are twice as fast.
enum class element_type : std::uint8_t { halves, e4m3, integers };

/// What a stage leaves in the place of its results.
enum class result_form : std::uint8_t {
  floats,
  bfloats,  ///< Each row at the start of its floats' place.
  halves,   ///< The next stage's `matmul_input`.
};

}  // namespace tgraph::gpu::detail
