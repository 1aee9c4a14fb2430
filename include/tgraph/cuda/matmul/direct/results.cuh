#pragma once

#include <tgraph/cuda/matmul/direct/products.cuh>
#include <tgraph/cuda/matmul/matmul_output.cuh>

namespace tgraph::gpu::detail {

/// Whether it may hand its results over in 16 bits: those of a feed-forward's first half, which are the most.
template <std::derived_from<ops::projection> Op, token_blocks Blocks>
inline constexpr bool can_narrow =
    !Blocks::are_sorted && parameters<Op>::branches::count == 1 && parameters<Op>::branches::extras == 0;

/// The epilogue of one warp's part in a task of a direct matmul. Two squares of the sums at a time, a *pair*, pass
/// through shared memory, so that a lane gets four adjacent rows and a warp writes whole lines. A round is four units.
template <std::derived_from<ops::projection> Op, token_blocks Blocks> class direct_results {
 public:
  TGRAPH_DEVICE direct_results(const projection_record<Op>& stage, const direct_matmul& plan, const Blocks& blocks,
                               const direct_task& task, sums_layout layout)
      : stage_(stage), plan_(plan), blocks_(blocks), task_(task), layout_(layout) {}

  /// Asks for what the epilogue will read, such as a residual.
  TGRAPH_DEVICE void prefetch() const {
    TGRAPH_ROLLED
    for (int square = 0; square < squares() && branches::extras > 0; square += 4)
      output_row<Op>(stage_, unit(square + lane_ / 16 * 2), 0).prefetch(existing(first_token(square) + lane_ % 16));
  }

  /// `space` has a line for each of 16 tokens.
  TGRAPH_DEVICE void write(const line_sums& sums, const float* factors, byte* space) {
    constexpr int each = has_wgmma ? 16 : 8;  // Squares with the same tokens.
    TGRAPH_ROLLED
    for (int first = 0; first < 16; first += each)
      write_squares(sums, factors, space, first, first + lesser(each, squares()));
  }

 private:
  using branches = typename parameters<Op>::branches;
  static constexpr int matrices = branches::most_matrices;
  static constexpr int pairs = 2 * matrices;    ///< In a round.
  static constexpr int sharers = 8 / matrices;  ///< Lanes with the same token.
  static constexpr int turns = sharers / 2;     ///< A lane's tokens.
  /// Pairs whose operands are on their way, where there are registers for them. Reads could not pass the writes.
  static constexpr int ahead = has_wgmma && branches::most_extras <= 1 ? 2 : 0;
  static constexpr bool can_halve = has_wgmma && can_narrow<Op, Blocks>;

  struct own_token {
    int owner;
    float factor;
    float scale;  ///< Of halves.
    float largest = 0;
  };

  struct operands {
    output_quad<Op> quad;
    typename output_quad<Op>::extras others[turns];
  };

  TGRAPH_DEVICE bool has_form(result_form form) const {
    return (form == result_form::halves ? can_halve : can_narrow<Op, Blocks>) && plan_.form == form;
  }
  TGRAPH_DEVICE int squares() const { return has_wgmma ? plan_.panels : 16; }
  TGRAPH_DEVICE int place(int square) const { return (task_.first_panel + layout_.panel(square)) / matrices; }
  TGRAPH_DEVICE int unit(int square) const {
    const int own = lesser(place(square), stage_.units - 1);
    return can_halve ? plan_.unit_at(own) : own;
  }
  TGRAPH_DEVICE int first_token(int square) const { return task_.block.first + layout_.token(square); }
  TGRAPH_DEVICE int existing(int token) const { return lesser(token, task_.block.end - 1); }
  /// Among the warp's tokens.
  TGRAPH_DEVICE int row(int turn) const { return lane_ / sharers + 32 / sharers * turn; }
  TGRAPH_DEVICE int token(int square, int turn) const { return first_token(square) + first_row_ + 32 / sharers * turn; }
  TGRAPH_DEVICE int square_in_pair() const { return lane_ % sharers / 4; }
  /// Where 16 bytes of a row are. The twist spreads both the writes and the reads over the banks.
  static TGRAPH_DEVICE int offset(int row, int piece) { return 128 * row + 16 * (piece ^ (row % 2 * 4 | (row & 2))); }

  TGRAPH_DEVICE void write_squares(const line_sums& sums, const float* factors, byte* space, int first, int end) {
    own_token tokens[turns];
    TGRAPH_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      const int own = existing(token(first, turn));
      tokens[turn] = {blocks_.owner(own), __ldcg(factors + own), halved_results::usual_scale};
      if (can_halve && plan_.is_repeat) tokens[turn].scale = reciprocal(__ldcg(plan_.halved.input.factors + own));
    }
    operands even;  // Unoptimised, an array of them is made through a pointer, which hides the stack's size from ptxas.
    operands odd;
    TGRAPH_UNROLL
    for (int pair = 0; pair < ahead; ++pair) (pair == 0 ? even : odd) = read(first + 2 * pair);

    TGRAPH_ROLLED
    for (int round = first; round < end; round += 2 * pairs) {
      uint2 halves[pairs][turns] = {};  // Or ptxas keeps the last task's, and spills.
      TGRAPH_UNROLL
      for (int pair = 0; pair < pairs; ++pair) {
        const int square = round + 2 * pair;
        operands& own = pair % 2 == 0 ? even : odd;
        first_row_ = opaque(first_row_);  // Or every address would be kept, and spill.
        if (ahead == 0) own = read(square);
        fill(sums, round, pair, space);
        write_pair(own, tokens, square, space, halves[pair]);
        if (ahead > 0 && square + 2 * ahead < end) own = read(square + 2 * ahead);
      }
      if (has_form(result_form::halves)) write_line(halves, round, space);
    }
    TGRAPH_UNROLL
    for (int turn = 0; turn < turns && has_form(result_form::halves); ++turn) {
      const std::size_t block = task_.first_panel / plan_.panels;
      store_if(token(first, turn) < task_.block.end,
               plan_.halved.largest + block * plan_.halved.input.rows + token(first, turn),
               warp_max<1, sharers / 2>(tokens[turn].largest));
    }
  }

  TGRAPH_DEVICE operands read(int square) const {
    operands found{{stage_, unit(square + square_in_pair()), lane_ % 4 * 4, task_.block.expert}, {}};
    TGRAPH_UNROLL
    for (int turn = 0; turn < turns; ++turn) found.others[turn] = found.quad.read(existing(token(square, turn)));
    return found;
  }

  /// Registers cannot be indexed, so each round has stores of its own.
  TGRAPH_DEVICE void fill(const line_sums& sums, int round, int pair, byte* space) const {
    __syncwarp();
    TGRAPH_UNROLL
    for (int each = 0; each < 16; each += 2 * pairs) {
      if (each != round) continue;
      TGRAPH_UNROLL
      for (int i = 0; i < 8; ++i) {
        const word* two = sums.bits[2 * each + 4 * pair + i / 2] + i % 2 * 2;
        store_shared(space + offset(lane_ / 4, i / 2 * 2 + lane_ % 4 / 2) + i % 2 * 1024 + lane_ % 2 * 8, two[0],
                     two[1]);
      }
    }
    __syncwarp();
  }

  TGRAPH_DEVICE void write_pair(const operands& ready, own_token (&tokens)[turns], int square, byte* space,
                                uint2 (&halves)[turns]) const {
    const int own_square = square + square_in_pair();
    const bool exists = ready.quad.exists && own_square < squares() && place(own_square) < stage_.units;
    const auto is_wanted = [&](int turn) { return exists && token(square, turn) < task_.block.end; };
    const auto owner = [&](int turn) { return Blocks::are_sorted ? tokens[turn].owner : token(square, turn); };
    float4 sums[turns][matrices];
    TGRAPH_UNROLL
    for (int i = 0; i < turns * matrices; ++i)
      sums[i / matrices][i % matrices] =
          at<float4>(space, offset(row(i / matrices), lane_ % sharers + 4 * (i % matrices)));
    float4 y[turns];
    TGRAPH_UNROLL
    for (int turn = 0; turn < turns; ++turn)
      y[turn] = ready.quad.finish([&](int part) { return sums[turn][part] * tokens[turn].factor; }, ready.others[turn]);

    if (has_form(result_form::halves)) {
      TGRAPH_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        const float4 scaled = y[turn] * tokens[turn].scale;
        halves[turn] = {pack_halves(scaled.x, scaled.z), pack_halves(scaled.y, scaled.w)};
        tokens[turn].largest = fmaxf(tokens[turn].largest, largest_magnitude(y[turn]));
      }
    } else if (has_form(result_form::bfloats)) {
      TGRAPH_UNROLL
      for (int turn = 0; turn < turns; ++turn)
        store_if(is_wanted(turn),
                 reinterpret_cast<uint2*>(stage_.own_branches[0].y.row(owner(turn))) + 4 * unit(own_square) + lane_ % 4,
                 {pack_bfloats(y[turn].x, y[turn].y), pack_bfloats(y[turn].z, y[turn].w)});
    } else {
      TGRAPH_UNROLL
      for (int turn = 0; turn < turns; ++turn) ready.quad.store(owner(turn), is_wanted(turn), y[turn], blocks_);
    }
  }

  /// Puts a round's halves in the order of `matmul_input`, where the tokens' lines are neighbours, and copies them out.
  TGRAPH_DEVICE void write_line(const uint2 (&halves)[pairs][turns], int round, byte* space) const {
    struct alignas(16) piece {
      word quarters[halved_results::line_units];
    };
    __syncwarp();
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * turns; ++i) {
      piece& to = at<piece>(space, formats::slab_offset(row(i / 2), 16 * (lane_ % 4 * 2 + i % 2)));
      TGRAPH_UNROLL
      for (int pair = 0; pair < pairs; ++pair)
        to.quarters[pair * 2 / matrices + square_in_pair()] =
            i % 2 == 0 ? halves[pair][i / 2].x : halves[pair][i / 2].y;
    }
    __syncwarp();
    byte* const to = plan_.halved.input.line(first_token(round), place(round) / halved_results::line_units);
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i)
      store_if(place(round) < stage_.units && first_token(round) + 4 * i + lane_ / 8 < task_.block.end,
               &at<float>(to, 512 * i + 16 * lane_), at<float4>(space, 512 * i + 16 * lane_));
  }

  const projection_record<Op>& stage_;
  const direct_matmul& plan_;
  const Blocks& blocks_;
  direct_task task_;
  sums_layout layout_;
  int lane_ = threadIdx.x % 32;
  int first_row_ = lane_ / sharers;
};

}  // namespace tgraph::gpu::detail
