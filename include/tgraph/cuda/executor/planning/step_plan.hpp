#pragma once

#include <tgraph/cuda/executor/offload/cache_layout.hpp>
#include <tgraph/cuda/executor/step_kernel/layout.hpp>
#include <tgraph/plan/runs.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tgraph::gpu::detail {

/// A plan for one kind of step on one GPU: its runs, and the memory that each stage's record asks for.
class step_plan : public plan {
 public:
  /// With `lowering::kernels` it is one run. Either way, it refuses a stage that could not be launched.
  TGRAPH_COMPILED_ONCE step_plan(const bound_model& model, const recorded_program& program, const device_limits& gpu,
                                 int tokens, lowering how);

  /// Every record with its header, `record_stride` apart.
  struct records {
    std::vector<byte> bytes;
    std::vector<stage_needs> needs;
  };

  /// Stages of kernels share `kernel_scratch`.
  TGRAPH_COMPILED_ONCE records write_records(const buffer_table& buffers, std::uintptr_t kernel_scratch) const;

  TGRAPH_COMPILED_ONCE step_kernel_needs needs_of(const run& part, int tokens) const;
  TGRAPH_COMPILED_ONCE bool has_persistent_run() const;
  std::size_t records_bytes() const { return stages.size() * record_stride; }

  int most_tokens;
  int record_stride = 0;
  std::vector<stage_needs> needs;
  std::size_t own_bytes = 0;  ///< Its activations, and then the scratch of each persistent stage.
  std::size_t kernel_scratch_bytes = 0;
  std::size_t inbox_cells = 0;  ///< For the stages that join ranks, in the persistent kernel.
  expert_cache_layout expert_cache;
  std::vector<std::optional<expert_cache_layout::stage_use>> cache_uses;  ///< For each stage.

 private:
  TGRAPH_COMPILED_ONCE void measure();
  TGRAPH_COMPILED_ONCE void place_exchanges();
  TGRAPH_COMPILED_ONCE bool is_prologue(const run& part, int index) const;
  TGRAPH_COMPILED_ONCE std::string obstacle_to_persistence(int index) const;
  TGRAPH_COMPILED_ONCE bool suits_persistent_runs(int tokens) const;

  const bound_model* model_;
  const device_limits* gpu_;
  std::span<const record_kind> kinds_;
  std::vector<std::size_t> scratch_offsets_;
  std::vector<exchange_place> exchanges_;
};

/// The shared memory that a block must have for a stage, when that is a kernel of its own.
TGRAPH_COMPILED_ONCE int least_shared_bytes(const stage_needs& needs, int record_stride);

}  // namespace tgraph::gpu::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/cuda/executor/planning/step_plan.ipp>
#endif
