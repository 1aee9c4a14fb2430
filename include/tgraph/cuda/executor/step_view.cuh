#pragma once

#include <tgraph/cuda/executor/planning/step_table.hpp>
#include <tgraph/cuda/executor/watchdog.cuh>

namespace tgraph::gpu::detail {

/// A step as kernels see it.
struct step_view {
  const step_row* rows = nullptr;
  const int* segment_starts = nullptr;  ///< The first row of each sequence in the step, and then the number of rows.
  const int* page_tables;
  int table_size;
  int* counters;  ///< `most_counters` of them, which are zero between kernels.
  detail::alarm alarm;

  TGRAPH_DEVICE const int* pages_of(const step_row& row) const {
    return page_tables + static_cast<std::size_t>(row.sequence) * table_size;
  }
};

/// True for the last of `count` warps to call it, which can then read what all of them wrote before.
TGRAPH_DEVICE bool arrives_last(int& counter, int count) {
  int earlier = 0;
  __threadfence();
  __syncwarp();
  if (threadIdx.x % 32 == 0) earlier = static_cast<int>(atomicInc(reinterpret_cast<word*>(&counter), count - 1));
  if (__shfl_sync(all_lanes, earlier, 0) != count - 1) return false;
  __threadfence();
  return true;
}

}  // namespace tgraph::gpu::detail
