#pragma once

#include <tgraph/cuda/matmul/matmul_output.cuh>
#include <tgraph/cuda/matmul/stream_k/input.cuh>

// Adds a stream-K product's partial sums, and applies the norm's factor and the epilogue. If the next stage multiplies
// the results, this also writes its input.
namespace tgraph::gpu::detail {

/// What a row of results is.
enum class row_kind { token, choice, sum_of_choices };

struct fix_up_job {
  stream_k_plan plan;
  tiled_input next;  ///< Without rows if there is nothing to hand over.
  projection_input input;
  projection_input next_input;
  expert_choice choice;
  const float* summed_biases;  ///< Of a sum's experts, if they have any.
  bool writes_floats = true;   ///< False if the results are needed only as `next`.
};

/// The partial sums of four adjacent results.
class partial_sums {
 public:
  /// `row` is the input's. It is at `place` among all blocks of tokens, each padded to the plan's size.
  TGRAPH_DEVICE partial_sums(const stream_k_plan& plan, int share_tiles, int row, int place, int panel, int in_panel) {
    const int block = small_quotient(place, plan.block_tokens);
    const int row_block = panel / unsigned{stream_k_plan::warps};
    const int first_tile = ((plan.is_sorted() ? block * plan.row_blocks : 0) + row_block) * plan.column_tiles;
    const int first_share = small_quotient(first_tile, share_tiles);
    count = 1 + small_quotient(first_tile + plan.column_tiles - 1, share_tiles) - first_share;
    first_ = row * plan.width() + panel * formats::tile_rows + in_panel;
    const int share = (plan.is_sorted() ? 0 : block * plan.shares) + first_share;
    later_ = ((share - block) * plan.block_tokens + place) * stream_k_plan::task_rows +
             (panel - row_block * stream_k_plan::warps) * formats::tile_rows + in_panel;
  }
  partial_sums() = default;

  /// Makes the compiler work it out here, and not when it is first used.
  TGRAPH_DEVICE void settle() {
    make_opaque(first_, later_);
    count = opaque(count);
  }

  /// Zeros from `count` on.
  TGRAPH_DEVICE float4 read(const stream_k_plan& plan, int index) const {
    const float* from = index == 0 ? plan.first_sums + first_
                                   : plan.later_sums + later_ + index * plan.block_tokens * stream_k_plan::task_rows;
    return load_from_l2_if(index < count, from);
  }

  int count = 0;

 private:
  int first_ = 0;
  int later_ = 0;
};

template <int Count> TGRAPH_DEVICE void wait_for_product(partial_sums (&sums)[Count]) {
  TGRAPH_UNROLL
  for (partial_sums& each : sums) each.settle();
  wait_for_previous_kernel();
}

/// Calls `add(i, term)` for the terms of each `sums[i]` in order, with many loads in flight.
template <int Count>
TGRAPH_DEVICE void for_each_term(const stream_k_plan& plan, const partial_sums (&sums)[Count],
                                 std::invocable<int, float4> auto add) {
  constexpr int at_once = Count == 2 ? 7 : 8 / Count;
  int most = 0;
  TGRAPH_UNROLL
  for (const partial_sums& each : sums) most = greater(most, each.count);
  TGRAPH_ROLLED
  for (int first = 0; first < most; first += at_once) {
    float4 terms[Count * at_once];
    TGRAPH_UNROLL
    for (int i = 0; i < Count * at_once; ++i) terms[i] = sums[i % Count].read(plan, first + i / Count);
    TGRAPH_UNROLL
    for (int i = 0; i < Count * at_once; ++i) add(i % Count, terms[i]);
  }
}

/// This lane's part of a row's sum of squares.
TGRAPH_DEVICE float read_squares(const fix_up_job& job, int row, int first_tile, int step) {
  float squares = 0;
  TGRAPH_ROLLED
  for (int tile = first_tile; job.input.gain != nullptr && tile < job.plan.column_tiles; tile += step)
    squares += load_from_l2(job.plan.input.squares + row * job.plan.column_tiles + tile);
  return squares;
}

/// One warp's tile of one row of results.
template <std::derived_from<ops::projection> Op, row_kind Kind> class fixed_up_tile {
 public:
  TGRAPH_DEVICE fixed_up_tile(const projection_record<Op>& stage, const fix_up_job& job, int share_tiles, int tile)
      : stage_(stage), job_(job), share_tiles_(share_tiles), tile_(tile) {}

  /// All that does not depend on the product is done before it waits for that, as far as the registers allow.
  TGRAPH_DEVICE void run(int index) {
    const stream_k_plan& plan = job_.plan;
    const int token = Kind == row_kind::choice ? small_quotient(index, job_.choice.used) : index;
    const int row = Kind == row_kind::choice ? __ldcg(plan.experts.rows + index) : index;
    const auto add_sums = [&] {
      if constexpr (Kind == row_kind::sum_of_choices) {
        add_choices(token);
      } else {
        add_shares(row, Kind == row_kind::choice ? __ldcg(plan.experts.places + index) : index);
      }
    };
    if constexpr (matrices > 1) add_sums();
    const projection_branch& first = stage_.own_branches[0];
    const bool needs_expert = Kind == row_kind::choice && (first.biases[0] != nullptr || first.biases[1] != nullptr);
    const int expert = needs_expert ? expert_of(token, index - token * job_.choice.used) : 0;
    const output_quad<Op> outputs[] = {{stage_, unit(0), in_unit(), expert}, {stage_, unit(1), in_unit(), expert}};
    const typename output_quad<Op>::extras others[] = {outputs[0].read(token), outputs[1].read(token)};
    const float4 gains[] = {gain_at(job_.next_input, column(0)), gain_at(job_.next_input, column(1))};
    if constexpr (matrices == 1) add_sums();
    if (Kind == row_kind::token && stage_.has_addends) add_addends(token);

    float4 results[2];
    TGRAPH_UNROLL
    for (int run = 0; run < 2; ++run) {
      const bool exists = outputs[run].exists && column(run) < stage_.units * formats::tile_rows;
      const auto product = [&](int part) { return products_[run * matrices + part]; };
      results[run] = outputs[run].finish(product, others[run]);
      if constexpr (Kind == row_kind::choice) {
        const int owner = token << expert_blocks::rank_bits | (index - token * job_.choice.used);
        outputs[run].store(owner, exists, results[run], plan.experts);
      } else {
        outputs[run].store(token, exists && job_.writes_floats, results[run], dense_blocks{});
      }
      if (!exists) results[run] = {};
    }
    if (job_.next.rows > 0) write_tile(job_.next, row, tile_, results, gains);
  }

 private:
  using branches = typename parameters<Op>::branches;
  static constexpr int matrices = branches::most_matrices;

  TGRAPH_DEVICE int column(int run) const { return tile_warps::column(tile_, run); }
  TGRAPH_DEVICE int unit(int run) const { return lesser(column(run) >> 4, stage_.units - 1); }
  static TGRAPH_DEVICE int in_unit() { return threadIdx.x % 4 * 4; }

  TGRAPH_DEVICE int expert_of(int token, int rank) const {
    return job_.choice.expert_for(load_from_l2(job_.choice.chosen.at(token, rank)));
  }

  TGRAPH_DEVICE void add_biases(int token) {
    const int rows = stage_.own_branches[0].rows;
    TGRAPH_ROLLED
    for (int rank = 0; rank < job_.choice.used; ++rank) {
      const float* biases = job_.summed_biases + expert_of(token, rank) * rows;
      // The scale is still to come, and is a power of two.
      const float weight =
          load_from_l2(job_.choice.weights.at(token, rank)) * reciprocal(stage_.own_branches[0].scales[0]);
      TGRAPH_UNROLL
      for (int run = 0; run < 2; ++run)
        if (column(run) < rows) products_[run] = products_[run] + load_constant(biases + column(run)) * weight;
    }
  }

  TGRAPH_DEVICE void add_addends(int token) {
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * matrices; ++i) {
      const projection_branch& owner = stage_.own_branches[stage_.branch_of(unit(i / matrices))];
      const int row = (unit(i / matrices) - owner.first_unit) * formats::tile_rows + in_unit();
      const float* addend = owner.addends[i % matrices];
      products_[i] = products_[i] +
                     load_from_l2_if(addend != nullptr && row < owner.rows, addend_of(addend, owner.rows, token) + row);
    }
  }

  TGRAPH_DEVICE partial_sums sums_of(int row, int place, int run, int part) const {
    const int branch = stage_.branch_of(unit(run));
    const int matrix = branches::first_matrix(branch) + lesser(part, branches::matrices_of(branch) - 1);
    const int panel = job_.plan.matrices[matrix].first_panel + unit(run) - stage_.own_branches[branch].first_unit;
    return {job_.plan, share_tiles_, row, place, panel, in_unit()};
  }

  TGRAPH_DEVICE void add_shares(int row, int place) {
    const int lane = threadIdx.x % 32;
    const bool has_squares = job_.input.gain != nullptr && lane < job_.plan.column_tiles;
    const float squares = has_squares ? load_from_l2(job_.plan.input.squares + row * job_.plan.column_tiles + lane) : 0;
    partial_sums sums[2 * matrices];
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * matrices; ++i) sums[i] = sums_of(row, place, i / matrices, i % matrices);
    wait_for_product(sums);
    for_each_term(job_.plan, sums, [&](int i, float4 term) { products_[i] = products_[i] + term; });
    const float factor = norm_factor(job_.input, warp_sum(squares + read_squares(job_, row, lane + 32, 32)));
    TGRAPH_UNROLL
    for (float4& product : products_) product = product * factor;
  }

  /// Lane `r` looks up choice `r`.
  TGRAPH_DEVICE void add_choices(int token) {
    constexpr int at_once = 4;
    if (job_.summed_biases != nullptr) add_biases(token);
    const int own_rank = lesser<int>(threadIdx.x % 32, job_.choice.used - 1);
    const int own_row = __ldcg(job_.plan.experts.rows + token * job_.choice.used + own_rank);
    const int own_place = __ldcg(job_.plan.experts.places + token * job_.choice.used + own_rank);
    const float own_weight = load_from_l2(job_.choice.weights.at(token, own_rank)) *
                             norm_factor(job_.input, read_squares(job_, own_row, 0, 1));
    TGRAPH_ROLLED
    for (int first = 0; first < job_.choice.used; first += at_once) {
      partial_sums sums[2 * at_once];
      float weights[at_once];
      TGRAPH_UNROLL
      for (int i = 0; i < 2 * at_once; ++i) {
        const int rank = first + i / 2;
        sums[i] = sums_of(__shfl_sync(all_lanes, own_row, rank), __shfl_sync(all_lanes, own_place, rank), i % 2, 0);
        weights[i / 2] = __shfl_sync(all_lanes, own_weight, rank);
        if (rank >= job_.choice.used) sums[i].count = 0;
      }
      wait_for_product(sums);
      for_each_term(job_.plan, sums,
                    [&](int i, float4 term) { products_[i % 2] = products_[i % 2] + term * weights[i / 2]; });
    }
  }

  const projection_record<Op>& stage_;
  const fix_up_job& job_;
  int share_tiles_;
  int tile_;
  float4 products_[2 * matrices] = {};
};

/// Stages of several matrices are wide, and with fewer registers fewer of their warps need a second turn. The others
/// have many terms, and need the registers to load them at once.
template <std::derived_from<ops::projection> Op>
inline constexpr int fix_up_registers =
    parameters<Op>::branches::count > 1 || parameters<Op>::branches::most_matrices > 1 ? 72 : 96;

/// It starts only once the product's own inputs are complete, so it may read all that is older before it waits.
template <std::derived_from<ops::projection> Op, row_kind Kind>
__global__ void __maxnreg__(fix_up_registers<Op>)
    fix_up(const __grid_constant__ projection_record<Op> stage, const __grid_constant__ fix_up_job job) {
  let_next_kernel_start();
  const int share_tiles = job.plan.share_tiles(job.plan.is_sorted() ? __ldcg(job.plan.experts.count) : 1);
  tile_warps::for_each(job.plan.tokens * (Kind == row_kind::choice ? job.choice.used : 1), (stage.units + 15) >> 4,
                       [&](int row, int tile)
                           TGRAPH_INLINE { fixed_up_tile<Op, Kind>(stage, job, share_tiles, tile).run(row); });
}

}  // namespace tgraph::gpu::detail
