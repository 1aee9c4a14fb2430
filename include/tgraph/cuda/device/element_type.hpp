#pragma once

#include <cstdint>

namespace tgraph::gpu::detail {

/// What tensor cores multiply. The 8-bit ones are twice as fast.
enum class element_type : std::uint8_t { halves, e4m3, integers };

}  // namespace tgraph::gpu::detail
