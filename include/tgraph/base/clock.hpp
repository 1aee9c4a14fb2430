#pragma once

#include <ctime>

namespace tgraph::detail {

/// Monotonic. <chrono> would add to every model's compile time.
inline double microseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * static_cast<double>(now.tv_sec) + 1e-3 * static_cast<double>(now.tv_nsec);
}

}  // namespace tgraph::detail
