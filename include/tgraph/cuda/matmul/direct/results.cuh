#pragma once

#include <tgraph/cuda/matmul/direct/products.cuh>
#include <tgraph/cuda/matmul/matmul_output.cuh>

namespace tgraph::gpu::detail {

/// Whether it may hand its results over as bfloats: those of a feed-forward's first half, which are the most.
template <std::derived_from<ops::projection> Op, token_blocks Blocks>
inline constexpr bool can_narrow =
    !Blocks::are_sorted && parameters<Op>::branches::count == 1 && parameters<Op>::branches::extras == 0;

/// The epilogue of one warp's part in a task of a direct matmul. It takes four squares of the sums at a time.
template <std::derived_from<ops::projection> Op, token_blocks Blocks> class direct_results {
 public:
  TGRAPH_DEVICE direct_results(const projection_record<Op>& stage, const direct_matmul& plan, const Blocks& blocks,
                               const direct_task& task, sums_layout layout)
      : stage_(stage), plan_(plan), blocks_(blocks), task_(task), layout_(layout) {}

  /// Asks for what the epilogue will read, such as a residual.
  TGRAPH_DEVICE void prefetch() const {
    TGRAPH_ROLLED
    for (int square = lane_ / 16 * 2; square < squares() && branches::extras > 0; square += 4)
      output_row<Op>(stage_, unit(square), 0).prefetch(token(square, lane_ % 16));
  }

  TGRAPH_DEVICE void write(line_sums& sums, const float* factors) const {
    operands next = read(0, factors);
    TGRAPH_ROLLED
    for (int first = 0; first < squares(); first += at_once) {
      const operands now = next;
      if (reads_ahead) next = read(lesser(first + at_once, 16 - at_once), factors);
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; i += matrices) write_unit(sums, first, i, now);
      if (!reads_ahead) next = read(lesser(first + at_once, 16 - at_once), factors);
      // The next squares move down, since registers cannot be indexed.
      TGRAPH_UNROLL
      for (int i = 0; i < 4 * (32 - 2 * at_once); ++i) sums.bits[i / 4][i % 4] = sums.bits[i / 4 + 2 * at_once][i % 4];
    }
  }

 private:
  using branches = typename parameters<Op>::branches;
  static constexpr int matrices = branches::most_matrices;
  static constexpr int at_once = has_wgmma && branches::most_extras <= 1 ? 4 : 2;
  static constexpr bool reads_ahead = has_wgmma;  // Reads could not pass the writes.

  /// Of the lane's upper token, and of its lower one.
  struct operands {
    typename output_quad<Op>::extras others[at_once / matrices][2];
    float factors[2];
    int owners[2];
  };

  TGRAPH_DEVICE int squares() const { return has_wgmma ? plan_.panels : 16; }
  TGRAPH_DEVICE int wanted_unit(int square) const { return (task_.first_panel + layout_.panel(square)) / matrices; }
  TGRAPH_DEVICE int unit(int square) const { return lesser(wanted_unit(square), stage_.units - 1); }
  TGRAPH_DEVICE int wanted_token(int square, int row) const { return task_.block.first + layout_.token(square) + row; }
  TGRAPH_DEVICE int token(int square, int row) const { return lesser(wanted_token(square, row), task_.block.end - 1); }
  TGRAPH_DEVICE int in_unit() const { return (lane_ & 2) * 2 + (lane_ & 1) * 8; }
  TGRAPH_DEVICE output_quad<Op> quad(int square) const { return {stage_, unit(square), in_unit(), task_.block.expert}; }

  TGRAPH_DEVICE operands read(int first, const float* factors) const {
    operands found{};
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const int own = token(first, lane_ / 4 + 8 * lower);
      found.factors[lower] = __ldcg(factors + own);
      found.owners[lower] = blocks_.owner(own);
    }
    TGRAPH_UNROLL
    for (int i = 0; i < at_once / matrices && branches::extras > 0; ++i) {
      const output_quad<Op> own = quad(first + i * matrices);
      TGRAPH_UNROLL
      for (int lower = 0; lower < 2; ++lower) found.others[i][lower] = own.read(token(first, lane_ / 4 + 8 * lower));
    }
    return found;
  }

  /// A lane has two rows of each half of a panel. It trades with its neighbour, for four rows of one half.
  TGRAPH_DEVICE float4 adjacent_rows(const line_sums& sums, int square, int lower) const {
    const bool is_odd = (lane_ & 1) != 0;
    const auto own = [&](bool is_late, int i) {
      return is_late ? sums(2 * square + 1, 2 * lower + i) : sums(2 * square, 2 * lower + i);
    };
    const float2 received{exchange(own(!is_odd, 0), 1), exchange(own(!is_odd, 1), 1)};
    return is_odd ? float4{received.x, received.y, own(true, 0), own(true, 1)}
                  : float4{own(false, 0), own(false, 1), received.x, received.y};
  }

  TGRAPH_DEVICE void write_unit(const line_sums& sums, int first, int index, const operands& ready) const {
    const int square = first + index;
    const output_quad<Op> own = quad(square);
    const bool exists = own.exists && square < squares() && wanted_unit(square) < stage_.units;
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const auto product = [&](int part) { return adjacent_rows(sums, index + part, lower) * ready.factors[lower]; };
      const bool is_wanted = exists && wanted_token(first, lane_ / 4 + 8 * lower) < task_.block.end;
      const bool is_narrow = can_narrow<Op, Blocks> && plan_.writes_bfloats;
      const float4 y = own.write(ready.owners[lower], is_wanted && !is_narrow, product,
                                 ready.others[index / matrices][lower], blocks_);
      if constexpr (can_narrow<Op, Blocks>) {
        auto* const row = reinterpret_cast<uint2*>(stage_.own_branches[0].y.row(ready.owners[lower]));
        store_if(is_wanted && is_narrow, row + 4 * unit(square) + in_unit() / 4,
                 {pack_bfloats(y.x, y.y), pack_bfloats(y.z, y.w)});
      }
    }
  }

  const projection_record<Op>& stage_;
  const direct_matmul& plan_;
  const Blocks& blocks_;
  direct_task task_;
  sums_layout layout_;
  int lane_ = threadIdx.x % 32;
};

}  // namespace tgraph::gpu::detail
