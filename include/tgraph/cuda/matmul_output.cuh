#pragma once

#include <tgraph/cuda/projection_record.cuh>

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
    for (int i = 0; i < branches::most_matrices; ++i) biases_[i] = owner.biases[i] != nullptr ? __ldg(owner.biases[i] + row) : 0;
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i) {
      if (i >= branches::extras_of(branch_)) continue;
      const input_view& extra = stage.own_extras[branches::first_extra(branch_) + i];
      extras_[i] = {extra.at(0, row), extra.token_stride};
    }
  }

  TGRAPH_DEVICE extras read(int token) const {
    extras found{};
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i)
      if (i < branches::extras_of(branch_)) found.values[i] = *extras_[i].row(token);
    return found;
  }

  TGRAPH_DEVICE void prefetch(int token) const {
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i)
      if (i < branches::extras_of(branch_)) asm volatile("prefetch.global.L2 [%0];" ::"l"(extras_[i].row(token)));
  }

  /// `raw(part)` is a product before the token's `factor`.
  TGRAPH_DEVICE void write(int token, float factor, std::invocable<int> auto raw, const extras& others) const {
    float products[branches::most_matrices];
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i) products[i] = fmaf(raw(i), factor, biases_[i]);
    *y_.row(token) = branches::finish(branch_, products, others.values);
  }

  bool exists;

 private:
  int branch_;
  output_view y_;
  float biases_[branches::most_matrices];
  input_view extras_[greater(branches::most_extras, 1)]{};
};

/// Writes a warp's products of one unit with `Groups` groups of eight tokens. All reads come before any write, so
/// that they overlap.
template <std::derived_from<ops::projection> Op, int Groups>
TGRAPH_DEVICE void write_products(const projection_record<Op>& stage, int unit, int first_token, int tokens, const float* factors, const float (*totals)[Groups][4]) {
  const int lane = threadIdx.x % 32;
  const output_row<Op> rows[] = {{stage, unit, lane >> 2}, {stage, unit, (lane >> 2) + 8}};
  const auto token = [&](int i) { return first_token + i / 4 * 8 + 2 * (lane & 3) + i % 2; };
  constexpr int at_once = output_row<Op>::branches::most_extras > 1 ? 16 : 32;
  TGRAPH_UNROLL
  for (int first = 0; first < 4 * Groups; first += at_once) {
    typename output_row<Op>::extras others[at_once];
    float2 own_factors[at_once / 4];
    TGRAPH_UNROLL
    for (int i = 0; i < at_once; ++i) {
      others[i] = rows[i / 2 % 2].read(lesser(token(first + i), tokens - 1));
      if (i % 4 == 0) own_factors[i / 4] = *reinterpret_cast<const float2*>(factors + token(first + i));
    }
    TGRAPH_UNROLL
    for (int i = 0; i < at_once; ++i) {
      const output_row<Op>& row = rows[i / 2 % 2];
      if (token(first + i) < tokens && row.exists)
        row.write(token(first + i), i % 2 == 0 ? own_factors[i / 4].x : own_factors[i / 4].y, [&](int part) { return totals[part][(first + i) / 4][i % 4]; }, others[i]);
    }
  }
}

}  // namespace tgraph::gpu::detail
