#pragma once

#include <tgraph/cuda/elementwise/held_row.cuh>
#include <tgraph/cuda/matmul/decode/expert_stream.cuh>

namespace tgraph::gpu::detail {

/// The epilogues and prologues of the projections among a plan's ops. They are all that the step kernel knows of their
/// types.
template <operation... Op> class epilogue_table {
  template <operation One> static constexpr auto branches_of() {
    if constexpr (std::derived_from<One, ops::expert_projection>) {
      return branches_of<typename One::dense>();
    } else if constexpr (std::derived_from<One, ops::projection>) {
      return typename parameters<One>::branches{};
    } else {
      return parameters<ops::matmul>::branches{};
    }
  }

  template <operation One>
  static constexpr bool is_scored = requires { requires std::same_as<typename One::router, ops::scored_route>; };

 public:
  static constexpr bool has_experts = (std::derived_from<Op, ops::expert_projection> || ...);
  static constexpr bool has_stacks = (std::same_as<Op, ops::stacked_matmul> || ...);
  static constexpr bool has_scored_routes = (is_scored<Op> || ...);
  static constexpr bool has_prologues = (prologue_op<Op> || ...);
  static constexpr int most_branches = most_of(decltype(branches_of<Op>())::count...);
  static constexpr int most_extras = most_of(1, decltype(branches_of<Op>())::most_extras...);

  /// Runs the stage whose record is at `entry`.
  static TGRAPH_DEVICE held_values<prologue_runs> run_prologue(const byte* entry, const block_context auto& context,
                                                               float* shared) {
    held_values<prologue_runs> result{};
    const auto attempt = [&]<class One>() TGRAPH_INLINE {
      if constexpr (prologue_op<One>) {
        if (at<stage_header>(entry, 0).op == first_place<One, Op...>())
          result = normalise_held<prologue_runs>(at<record<One>>(entry, sizeof(stage_header)), context, shared);
      }
    };
    (attempt.template operator()<Op>(), ...);
    return result;
  }

  static TGRAPH_DEVICE float finish(int op, int branch, const float* products, const float* extras) {
    float result = 0;
    const auto attempt = [&]<class One>() {
      if constexpr (std::derived_from<One, ops::projection> || std::derived_from<One, ops::expert_projection>) {
        if (op == first_place<One, Op...>()) result = decltype(branches_of<One>())::finish(branch, products, extras);
      }
    };
    (attempt.template operator()<Op>(), ...);
    return result;
  }
};

/// One result of a short step: row `lane % 16` of a unit, for the context's token. Its other operands are asked for at
/// once, so that they arrive while the products are made.
template <class Epilogues> class output_element {
 public:
  TGRAPH_DEVICE output_element(const projection_core& stage, const warp_context auto& context, int unit,
                               bool is_needed = true) {
    if (!is_needed) return;
    if (Epilogues::has_stacks && stage.is_stacked) unit = experts_of(stage).unstacked(unit);
    branch_ = stage.branch_of<Epilogues::most_branches>(unit);
    const projection_branch& owner = stage.branch(branch_);
    row_ = (unit - owner.first_unit) * formats::tile_rows + (context.lane & 15);
    if (Epilogues::has_experts && stage.has_padded_experts) row_ = experts_of(stage).result_at(row_, owner.rows);
    if (owner.extras > 0) extras_.issue(sources(stage, context));
    TGRAPH_UNROLL
    for (int part = 0; part < projection_branch::most_matrices; ++part)
      biases_[part] = owner.biases[part] != nullptr && row_ < owner.rows ? __ldg(owner.biases[part] + row_) : 0;
    if (Epilogues::has_experts && stage.has_expert_biases) read_expert_biases(stage, context, unit);
  }

  /// A whole warp calls this and then `finish`, which is left with only what needs the products.
  TGRAPH_DEVICE void prepare(const projection_core& stage, const warp_context auto& context, bool writes) {
    if (stage.has_extras) context.receive(extras_, sources(stage, context));
    const projection_branch& owner = stage.branch(branch_);
    if (stage.has_addends) add_addends(owner, context);
    destination_ = writes && row_ < owner.rows ? owner.y.row(context.token) + row_ : nullptr;
  }

  /// What `finish` needs besides the products.
  struct scaling {
    float factors[projection_branch::most_matrices];
    int op;
    bool is_final;
  };

  /// The norm's factor comes from the input's sum of `squares`, if there is a norm.
  TGRAPH_DEVICE scaling scaling_for(const projection_core& stage, float squares) const {
    const float norm = rsqrtf(fmaf(squares, reciprocal(stage.input.columns), stage.input.epsilon));
    const float scale = stage.input.gain != nullptr ? norm : 1;
    const projection_branch& owner = stage.branch(branch_);
    return {{owner.scales[0] * scale, owner.scales[1] * scale},
            reinterpret_cast<const stage_header*>(&stage)[-1].op,
            owner.y.is_final};
  }

  TGRAPH_DEVICE void finish(const warp_context auto& context, const scaling& ready, float2 products) const {
    const float scaled[] = {fmaf(products.x, ready.factors[0], biases_[0]),
                            fmaf(products.y, ready.factors[1], biases_[1])};
    const float result = Epilogues::finish(ready.op, branch_, scaled, extras_.values);
    if (destination_ != nullptr) context.write({destination_, 0, ready.is_final}, 0, result);
  }

  /// Adds up the biases that a sum of experts has left on their way.
  TGRAPH_DEVICE void weigh_biases(const warp_context auto& context) {
    const float2 weights = at<float2>(context.shared, context.lane / 16 * sizeof(float2));
    biases_[0] = warp_sum<16>(biases_[0] * weights.x + biases_[1] * weights.y);
  }

 private:
  TGRAPH_DEVICE void add_addends(const projection_branch& owner, const warp_context auto& context) {
    auto addends = read<float, projection_branch::most_matrices>(context, [&](int part) {
      return load_source{addend_of(owner.addends[part], owner.rows, context.token) + row_,
                         owner.addends[part] != nullptr && row_ < owner.rows, false};
    });
    TGRAPH_UNROLL
    for (int part = 0; part < projection_branch::most_matrices; ++part)
      biases_[part] += addends[part] * owner.scales[part];
  }

  /// That of the unit's expert, or in a sum those of all the chosen ones, by their weights. The stage should not wait
  /// for those, so with up to four each half of the warp asks for two, and their weights go to shared memory.
  TGRAPH_DEVICE void read_expert_biases(const projection_core& stage, const warp_context auto& context, int unit) {
    const expert_plan& plan = experts_of(stage);
    const expert_choice& choice = plan.choice;
    auto own = read<float, 2>(context, [&](int i) {
      return source_in(i == 0 ? choice.chosen : choice.weights, context.token, context.lane,
                       context.lane < choice.used && (i == 0 || choice.is_summed));
    });
    const int own_start = choice.expert_for(own[0]) * plan.rows;
    const int first = choice.is_summed ? 0 : small_quotient(unit, plan.units);
    const int row = lesser((unit - first * plan.units) * formats::tile_rows + (context.lane & 15), plan.rows - 1);
    const auto bias = [&](int part, int rank) {
      const int start = __shfl_sync(all_lanes, own_start, rank);
      return plan.biases[part] != nullptr ? __ldg(plan.biases[part] + start + row) : 0;
    };
    const bool is_early = choice.is_summed && choice.used <= 4;
    TGRAPH_UNROLL
    for (int i = 0; i < projection_branch::most_matrices; ++i)
      biases_[i] = bias(choice.is_summed ? 0 : i, choice.is_summed ? context.lane / 16 * 2 + i : first);
    if (!choice.is_summed) return;
    if (context.lane < 4) at<float>(context.shared, 4 * context.lane) = is_early ? own[1] : context.lane == 0;
    if (is_early) return;
    biases_[0] = 0;
    TGRAPH_ROLLED
    for (int rank = 0; rank < choice.used; ++rank) biases_[0] += bias(0, rank) * __shfl_sync(all_lanes, own[1], rank);
  }

  TGRAPH_DEVICE auto sources(const projection_core& stage, const warp_context auto& context) const {
    return [&stage, &context, &owner = stage.branch(branch_), row = row_](int i) {
      return source_in(stage.extra(i < owner.extras ? owner.first_extra + i : 0), context.token, row,
                       i < owner.extras && row < owner.rows);
    };
  }

  int branch_ = 0;
  int row_ = 0;
  float* destination_ = nullptr;
  loads<float, Epilogues::most_extras> extras_{};
  float biases_[projection_branch::most_matrices] = {};
};

}  // namespace tgraph::gpu::detail
