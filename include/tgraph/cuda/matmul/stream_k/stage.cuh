#pragma once

#include <tgraph/cuda/matmul/stream_k/fix_up.cuh>
#include <tgraph/cuda/matmul/stream_k/multiply.cuh>

namespace tgraph::gpu::detail {

/// Launches a projection as stream-K, if `plan` is chosen.
class stream_k_stage {
 public:
  stream_k_stage(const projection_core& stage, const launcher& launch)
      : is_prepared(launch.has_prepared(&stage)),
        parity(is_prepared ? launch.handover->parity : 0),
        plan(stage, launch.tokens, launch.gpu, parity),
        launch_(launch) {}

  /// Of a projection by experts, whose matrices are the same as this one's but lie elsewhere.
  void take_weights_of(const projection_core& other) {
    for (int part = 0; part < other.most_matrices; ++part)
      plan.matrices[part].data = other.branch(0).first_panels[part].data;
  }

  /// `results` has the epilogue, and `reader` the input. They differ only for experts.
  template <std::derived_from<ops::projection> Op, row_kind Kind>
  void run(const projection_record<Op>& results, const projection_core& reader, const expert_plan& experts) const {
    const expert_choice& choice = experts.choice;
    if (!is_prepared) launch_preparation(reader, plan, choice, launch_);
    launch_stream_k(plan, launch_);
    fix_up_job job{plan, {}, reader.input, {}, choice, experts.biases[0]};
    if (const projection_core* next = reader_of(results, Kind == row_kind::choice ? &choice : nullptr))
      hand_over(*next, job);
    const int tiles = launch_.tokens * (Kind == row_kind::choice ? choice.used : 1) * divide_up(results.units, 16);
    launch_(fix_up<Op, Kind>, tile_warps::shape(tiles, 512 / fix_up_registers<Op>, launch_.gpu), results, job);
  }

  const bool is_prepared;  ///< The stage before has written its input, and has sorted its choices.
  const int parity;
  stream_k_plan plan;

 private:
  /// The next stage, if each row of its input is a row of these results.
  const projection_core* reader_of(const projection_core& results, const expert_choice* choice) const {
    const auto* next = static_cast<const projection_core*>(launch_.next_projection);
    if (next == nullptr || launch_.handover == nullptr || results.branch_count != 1) return nullptr;
    const projection_branch& only = results.branch(0);
    if (next->experts_offset == 0) return choice == nullptr && next->reads_plainly(only.y, only.rows) ? next : nullptr;
    if (next->input.x.data != only.y.data || next->input.x.token_stride != only.y.token_stride) return nullptr;
    const expert_plan& routed = experts_of(*next);
    const expert_choice& other = routed.choice;
    const bool has_same_rows = choice != nullptr && !other.routes() && other.chosen.data == choice->chosen.data &&
                               other.chosen.layout.is_dense() && choice->chosen.layout.is_dense() &&
                               other.used == choice->used && other.experts == choice->experts;
    return has_same_rows && routed.has_dense_input && routed.columns == only.rows && other.input_stride == only.rows
               ? next
               : nullptr;
  }

  void hand_over(const projection_core& next, fix_up_job& job) const {
    const stream_k_plan planned(next, launch_.tokens, launch_.gpu, 1 - parity);
    if (!planned.is_chosen() || (planned.is_sorted() && planned.block_tokens != plan.block_tokens)) return;
    job.next = planned.input;
    job.next_input = next.input;
    job.writes_floats = !launch_.feeds_only_next || launch_.tokens <= most_decode_tokens;
    *launch_.handover = {&next, launch_.tokens, 1 - parity};
  }

  const launcher& launch_;
};

}  // namespace tgraph::gpu::detail
