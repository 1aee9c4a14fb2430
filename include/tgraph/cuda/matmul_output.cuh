#pragma once

#include <tgraph/cuda/projection_record.cuh>
#include <tgraph/cuda/token_blocks.cuh>

namespace tgraph::gpu::detail {

/// One row of a projection's results: its biases, its epilogue and where it goes.
template <std::derived_from<ops::projection> Op> class output_row {
 public:
  using branches = typename parameters<Op>::branches;
  struct extras {
    float values[greater(branches::most_extras, 1)];
  };

  TGRAPH_DEVICE output_row(const projection_record<Op>& stage, int unit, int in_unit) : branch_(stage.branch_of(unit)) {
    const projection_branch& owner = stage.own_branches[branch_];
    const int wanted = (unit - owner.first_unit) * formats::tile_rows + in_unit;
    const int row = lesser(wanted, owner.rows - 1);
    exists = row == wanted;
    y_ = {owner.y.data + row, owner.y.token_stride};
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i)
      biases_[i] = owner.biases[i] != nullptr ? __ldg(owner.biases[i] + row) : 0;
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i) {
      if (i >= branches::extras_of(branch_)) continue;
      const input_view& extra = stage.own_extras[branches::first_extra(branch_) + i];
      extras_[i] = {extra.at(0, row), extra.token_stride};
    }
  }

  TGRAPH_DEVICE extras read(int token, bool is_wanted = true) const {
    extras found{};
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i)
      if (is_wanted && i < branches::extras_of(branch_)) found.values[i] = *extras_[i].row(token);
    return found;
  }

  TGRAPH_DEVICE void prefetch(int token) const {
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i)
      if (i < branches::extras_of(branch_)) asm volatile("prefetch.global.L2 [%0];" ::"l"(extras_[i].row(token)));
  }

  /// `owner` is the token, or what `blocks` has in its place. `product(part)` is before its bias.
  template <token_blocks Blocks = dense_blocks>
  TGRAPH_DEVICE void write(int owner, bool is_wanted, std::invocable<int> auto product, const extras& others,
                           const Blocks& blocks = {}) const {
    float products[branches::most_matrices];
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i) products[i] = product(i) + biases_[i];
    const float result = branches::finish(branch_, products, others.values);
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.f32 [%1], %2;}" ::"r"(int{is_wanted}),
                 "l"(y_.data + blocks.place(owner, y_.token_stride)), "f"(result));
  }

  bool exists;

 private:
  int branch_;
  output_view y_;
  float biases_[branches::most_matrices];
  input_view extras_[greater(branches::most_extras, 1)]{};
};

/// Shared memory in which a warp turns 16 tokens' products of two strips, so that it can write along the rows.
struct turning_space {
  static constexpr int tokens = 16;
  float values[tokens][36];  // Padded to spread over the banks.
};

/// Writes a warp's products of `Strips` strips, from `first_unit`, with `Groups` groups of eight tokens.
template <std::derived_from<ops::projection> Op, int Strips, int Groups>
TGRAPH_DEVICE void write_products(const projection_record<Op>& stage, int first_unit, const token_blocks auto& blocks,
                                  const token_block& block, const float* factors,
                                  const float (&totals)[Strips][Groups][4], turning_space& space) {
  const int first_token = block.first;
  const int tokens = block.end;

  constexpr int token_step =
      Strips > output_row<Op>::branches::most_matrices ? 1 : 2;  // Half warps take two units, or else two tokens.
  constexpr int turns = turning_space::tokens / token_step;
  const int lane = threadIdx.x % 32;
  const int unit = first_unit + (token_step == 1 ? lane >> 4 : 0);
  const int own_token = token_step == 1 ? 0 : lane >> 4;
  const output_row<Op> row(stage, lesser(unit, stage.units - 1), lane & 15);
  const int end = row.exists && unit < stage.units ? tokens : 0;

  // Reads run a round ahead of the writes, which they could not pass. Many epilogues are too long to unroll for that.
  constexpr bool reads_ahead = output_row<Op>::branches::count <= 3;
  typename output_row<Op>::extras others[2][turns];
  const auto read_round = [&](int round) {
    TGRAPH_UNROLL
    for (int i = 0; i < turns; ++i) {
      const int token = first_token + round * turning_space::tokens + i * token_step + own_token;
      others[round % 2][i] = row.read(token, token < end);
    }
  };
  float own_factors[Groups / 4];
  int own_owners[Groups / 4];
  TGRAPH_UNROLL
  for (int i = 0; i < Groups / 4; ++i) {
    own_factors[i] = factors[first_token + 32 * i + lane];
    own_owners[i] = blocks.owner(lesser(first_token + 32 * i + lane, tokens - 1));
  }
  if (reads_ahead) read_round(0);
  TGRAPH_UNROLL
  for (int round = 0; round < Groups / 2; ++round) {
    __syncwarp();
    TGRAPH_UNROLL
    for (int i = 0; i < 8 * Strips; ++i) {
      const int group = 2 * round + i / 4 % 2;
      space.values[i / 4 % 2 * 8 + 2 * (lane & 3) + i % 2][i / 8 * 16 + (i & 2) * 4 + (lane >> 2)] =
          totals[i / 8][group][i % 4];
    }
    __syncwarp();
    if (reads_ahead && round + 1 < Groups / 2) read_round(round + 1);
#pragma unroll(reads_ahead ? turns : 2)
    for (int i = 0; i < turns; ++i) {
      const int in_round = i * token_step + own_token;
      const int token = first_token + round * turning_space::tokens + in_round;
      const auto of_token = [&](const auto& own) {
        return __shfl_sync(all_lanes, own[round / 2], round % 2 * turning_space::tokens + in_round);
      };
      const auto product = [&, factor = of_token(own_factors)](int part) {
        return factor * space.values[in_round][token_step == 1 ? lane : 16 * part + (lane & 15)];
      };
      row.write(blocks.are_sorted ? of_token(own_owners) : token, token < end, product,
                reads_ahead ? others[round % 2][i] : row.read(token, token < end), blocks);
    }
  }
}

}  // namespace tgraph::gpu::detail
