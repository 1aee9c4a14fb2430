#pragma once

#include <tgraph/cuda/device/memory_access.cuh>
#include <tgraph/cuda/device/tiles.cuh>
#include <tgraph/cuda/matmul/prefill_shapes.hpp>
#include <tgraph/cuda/matmul/projection_record.hpp>
#include <tgraph/cuda/matmul/token_blocks.hpp>

namespace tgraph::gpu::detail {

/// One row of a projection's results: its biases, its epilogue and where it goes.
template <std::derived_from<ops::projection> Op> class output_row {
 public:
  using branches = typename parameters<Op>::branches;
  struct extras {
    float values[greater(branches::most_extras, 1)];
    float addends[branches::most_matrices];
  };

  TGRAPH_DEVICE output_row(const projection_record<Op>& stage, int unit, int in_unit, int expert = 0)
      : branch_(stage.branch_of(unit)) {
    const projection_branch& owner = stage.own_branches[branch_];
    const int wanted = (unit - owner.first_unit) * formats::tile_rows + in_unit;
    const int row = lesser(wanted, owner.rows - 1);
    exists = row == wanted;
    rows_ = owner.rows;
    y_ = {owner.y.data + row, owner.y.token_stride};
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i) {
      scales_[i] = owner.scales[i];
      biases_[i] = owner.biases[i] != nullptr ? __ldg(owner.biases[i] + expert * owner.rows + row) : 0;
      addends_[i] = owner.addends[i] != nullptr ? owner.addends[i] + row : nullptr;
    }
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
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i)
      if (is_wanted && addends_[i] != nullptr) found.addends[i] = *addend_of(addends_[i], rows_, token);
    return found;
  }

  TGRAPH_DEVICE void prefetch(int token) const {
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i)
      if (i < branches::extras_of(branch_)) prefetch_line(extras_[i].row(token));
  }

  /// `owner` is the token, or what `blocks` has in its place. `product(part)` is before its scale and bias.
  template <token_blocks Blocks = dense_blocks>
  TGRAPH_DEVICE void write(int owner, bool is_wanted, std::invocable<int> auto product, const extras& others,
                           const Blocks& blocks = {}) const {
    float products[branches::most_matrices];
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i)
      products[i] = (product(i) + others.addends[i]) * scales_[i] + biases_[i];
    const float result = branches::finish(branch_, products, others.values);
    store_if(is_wanted, y_.data + blocks.place(owner, y_.token_stride), result);
  }

  bool exists;

 private:
  int branch_;
  output_view y_;
  float scales_[branches::most_matrices];
  float biases_[branches::most_matrices];
  const float* addends_[branches::most_matrices];
  int rows_;
  input_view extras_[greater(branches::most_extras, 1)]{};
};

/// A warp asks for what its epilogue will read, such as a residual.
template <int Units, std::derived_from<ops::projection> Op>
TGRAPH_DEVICE void prefetch_extras(const projection_record<Op>& stage, int first_unit, const token_block& block,
                                   int tokens) {
  TGRAPH_ROLLED
  for (int i = 0; i < Units && parameters<Op>::branches::extras > 0; ++i) {
    const output_row<Op> row(stage, lesser(first_unit + i, stage.units - 1), 0);
    TGRAPH_ROLLED
    for (int token = threadIdx.x % 32; token < tokens; token += 32)
      row.prefetch(lesser(block.first + token, block.end - 1));
  }
}

/// Four adjacent rows of a projection's results, where they and their other operands can be moved as one.
template <std::derived_from<ops::projection> Op> class output_quad {
 public:
  using branches = typename parameters<Op>::branches;
  struct extras {
    float4 values[greater(branches::most_extras, 1)];
  };

  output_quad() = default;
  TGRAPH_DEVICE output_quad(const projection_record<Op>& stage, int unit, int in_unit, int expert = 0)
      : branch_(stage.branch_of(unit)) {
    const projection_branch& owner = stage.own_branches[branch_];
    const int row = (unit - owner.first_unit) * formats::tile_rows + in_unit;
    exists = row < owner.rows;
    y_ = {owner.y.data + row, owner.y.token_stride};
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i) {
      scales_[i] = owner.scales[i];
      if (owner.biases[i] != nullptr && exists) biases_[i] = load_constant(owner.biases[i] + expert * owner.rows + row);
    }
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i) {
      if (i >= branches::extras_of(branch_)) continue;
      const input_view& extra = stage.own_extras[branches::first_extra(branch_) + i];
      is_single_[i] = !extra.layout.is_dense();
      extras_[i] = {extra.data + (is_single_[i] || !exists ? 0 : row), extra.token_stride};
    }
  }

  TGRAPH_DEVICE extras read(int token) const {
    extras found{};
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_extras; ++i)
      if (i < branches::extras_of(branch_))
        found.values[i] = __ldcg(
            reinterpret_cast<const float4*>(extras_[i].data + dense_blocks{}.place(token, extras_[i].token_stride)));
    return found;
  }

  /// `product(part)` is before its scale and bias.
  TGRAPH_DEVICE float4 finish(std::invocable<int> auto product, const extras& others) const {
    float4 products[branches::most_matrices];
    TGRAPH_UNROLL
    for (int i = 0; i < branches::most_matrices; ++i) products[i] = product(i) * scales_[i] + biases_[i];
    const auto result = [&](float float4::* row) {
      float own_products[branches::most_matrices];
      float own_others[greater(branches::most_extras, 1)];
      TGRAPH_UNROLL
      for (int i = 0; i < branches::most_matrices; ++i) own_products[i] = products[i].*row;
      TGRAPH_UNROLL
      for (int i = 0; i < branches::most_extras; ++i)
        own_others[i] = is_single_[i] ? others.values[i].x : others.values[i].*row;
      return branches::finish(branch_, own_products, own_others);
    };
    return {result(&float4::x), result(&float4::y), result(&float4::z), result(&float4::w)};
  }

  /// `owner` is the token, or what `blocks` has in its place.
  TGRAPH_DEVICE void store(int owner, bool is_wanted, float4 results, const token_blocks auto& blocks) const {
    store_if(is_wanted, y_.data + blocks.place(owner, y_.token_stride), results);
  }

  bool exists;

 private:
  int branch_;
  output_view y_;
  float scales_[branches::most_matrices];
  float4 biases_[branches::most_matrices]{};
  bool is_single_[greater(branches::most_extras, 1)]{};  ///< One value stands for every row.
  input_view extras_[greater(branches::most_extras, 1)]{};
};

/// Shared memory in which a warp turns 16 tokens' products of two panels, so that it can write along the rows.
struct alignas(16) transpose_buffer {
  static constexpr int tokens = 16;
  float values[tokens][36];  // Padded to spread over the banks.

  template <int Panels, int Tokens>
  TGRAPH_DEVICE void fill(const register_tile<float, Tokens> (&totals)[Panels], int round) {
    const int lane = threadIdx.x % 32;
    __syncwarp();
    TGRAPH_UNROLL
    for (int i = 0; i < 8 * Panels; ++i)
      values[i / 4 % 2 * 8 + 2 * (lane & 3) + i % 2][i / 8 * 16 + (i & 2) * 4 + (lane >> 2)] =
          totals[i / 8].values[2 * round + i / 4 % 2][i % 4];
    __syncwarp();
  }
};
static_assert(sizeof(transpose_buffer) == transpose_bytes);

/// Writes a warp's products of `Panels` panels, from `first_unit`.
template <std::derived_from<ops::projection> Op, int Panels, int Tokens>
TGRAPH_DEVICE void write_products(const projection_record<Op>& stage, int first_unit, const token_blocks auto& blocks,
                                  const token_block& block, const float* factors,
                                  const register_tile<float, Tokens> (&totals)[Panels], transpose_buffer& space) {
  using branches = typename parameters<Op>::branches;
  constexpr int rows = Panels > branches::most_matrices ? 32 : 16;  // Two units, or one.
  constexpr int rounds = Tokens / transpose_buffer::tokens;
  const int lane = threadIdx.x % 32;

  if (!stage.has_aligned_results || stage.has_addends) {
    const int row = lane % rows;
    const int unit = first_unit + row / formats::tile_rows;
    const output_row<Op> own(stage, lesser(unit, stage.units - 1), row % formats::tile_rows, block.expert);
    const int end = own.exists && unit < stage.units ? block.end : 0;
    TGRAPH_UNROLL
    for (int round = 0; round < rounds; ++round) {
      space.fill(totals, round);
      const int first = block.first + round * transpose_buffer::tokens;
      TGRAPH_ROLLED
      for (int i = lane / rows; i < transpose_buffer::tokens; i += 32 / rows) {
        const auto product = [&](int part) { return factors[first + i] * space.values[i][16 * part + row]; };
        own.write(blocks.owner(lesser(first + i, block.end - 1)), first + i < end, product,
                  own.read(first + i, first + i < end), blocks);
      }
    }
    return;
  }

  constexpr int at_once = 128 / rows;  // Tokens.
  constexpr int turns = transpose_buffer::tokens / at_once;
  const int row = 4 * lane % rows;
  const int own_token = 4 * lane / rows;
  const int unit = first_unit + row / formats::tile_rows;
  const output_quad<Op> own(stage, lesser(unit, stage.units - 1), row % formats::tile_rows, block.expert);
  const int end = own.exists && unit < stage.units ? block.end : 0;

  // Reads run some rounds ahead of the writes, which they could not pass. Many epilogues are too long to unroll for
  // that.
  constexpr bool reads_ahead = branches::count <= 3;
  constexpr int pace = branches::most_extras > 1 ? 1 : 2;  // Each round frees its totals' registers for more.
  typename output_quad<Op>::extras others[rounds][turns];
  const auto read_rounds = [&](int first) {
    TGRAPH_UNROLL
    for (int i = first * turns; reads_ahead && i < lesser(first + pace, rounds) * turns; ++i) {
      const int token = block.first + i * at_once + own_token;
      others[i / turns][i % turns] = own.read(lesser(token, block.end - 1));
    }
  };
  float own_factors[rounds / 2];
  int own_owners[rounds / 2];
  TGRAPH_UNROLL
  for (int i = 0; i < rounds / 2; ++i) {
    own_factors[i] = factors[block.first + 32 * i + lane];
    own_owners[i] = blocks.owner(lesser(block.first + 32 * i + lane, block.end - 1));
  }
  read_rounds(0);
  TGRAPH_UNROLL
  for (int round = 0; round < rounds; ++round) {
    space.fill(totals, round);
#pragma unroll(reads_ahead ? turns : 1)
    for (int i = 0; i < turns; ++i) {
      const int in_round = i * at_once + own_token;
      const int token = block.first + round * transpose_buffer::tokens + in_round;
      const auto of_token = [&](const auto& each) {
        return __shfl_sync(all_lanes, each[round / 2], round % 2 * transpose_buffer::tokens + in_round);
      };
      const auto product = [&, factor = of_token(own_factors)](int part) {
        return *reinterpret_cast<const float4*>(&space.values[in_round][16 * part + row]) * factor;
      };
      own.store(blocks.are_sorted ? of_token(own_owners) : token, token < end,
                own.finish(product, reads_ahead ? others[round][i] : own.read(lesser(token, block.end - 1))), blocks);
    }
    read_rounds(pace * (round + 1));
  }
}

}  // namespace tgraph::gpu::detail
