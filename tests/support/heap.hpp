#pragma once

#include <atomic>

// A program that includes heap.ipp replaces operator new, to count its calls and to make one fail.
namespace tgraph::testing::heap {

inline std::atomic<long> allocations = 0;
inline std::atomic<long> alive = 0;
inline std::atomic<long> failing = -1;  ///< The value of `allocations` at which one fails.

}  // namespace tgraph::testing::heap
