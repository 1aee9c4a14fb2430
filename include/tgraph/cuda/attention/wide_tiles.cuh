#pragma once

#include <tgraph/cuda/attention/codes.cuh>
#include <tgraph/cuda/attention/scores.cuh>
#include <tgraph/cuda/attention/wide_layout.hpp>
#include <tgraph/cuda/device/mma.cuh>

// A long step's attention with heads that are too wide for one warp's registers. A whole block works on the same
// rows, and reads the cache straight into registers. In each round, warps first divide the positions to make the
// scores, and then the values to sum them.
namespace tgraph::gpu::detail {

/// 32 dimensions of a tile. Lane (g, t) has dimensions 8t to 8t + 7 of positions g and g + 8.
struct cache_piece {
  uint4 early;
  uint4 late;

  template <cell_type Type, bool IsShared>
  static TGRAPH_DEVICE cache_piece read(const cache_view& cache, const byte* tile, int piece, int lane) {
    const auto load = []<class T>(const T* from) { return IsShared ? *from : __ldcg(from); };
    if constexpr (Type == cell_type::halves) {
      const byte* own = tile + (4 * piece + (lane & 3)) * 128 + (lane >> 2) * 16;
      return {load(reinterpret_cast<const uint4*>(own)),
              load(reinterpret_cast<const uint4*>(own + (cache.tile_bytes >> 1)))};
    } else {
      const int packing = cache_tile::packing_of(cache.type);
      const auto* codes = reinterpret_cast<const word*>(
          tile + cache_tile::code_offset(packing, lane >> 2, 32 * piece + 8 * (lane & 3)));
      const __half2 scales = pair_from_bits(
          load(reinterpret_cast<const word*>(tile + cache_tile::scales_offset(packing, cache.head_size >> 4) +
                                             cache_tile::scale_offset(lane >> 2, piece))));
      const uint4 both{load(codes), load(codes + 2), load(codes + 4), load(codes + 6)};
      const auto widen = [&](int shift, __half2 scale) {
        return widen_codes({both.x >> shift, both.y >> shift, both.z >> shift, both.w >> shift}, cache.type, lane >> 1,
                           scale, scale);
      };
      return {widen(0, __low2half2(scales)), widen(8, __high2half2(scales))};
    }
  }
};

/// Eight adjacent results of one row.
struct wide_result {
  int row;
  int column;
  float4 low;
  float4 high;
};

/// The queries are in shared memory. Rows that a block lacks may hold anything, and spoil only themselves.
template <class Layout, cell_type Type> class wide_attention {
 public:
  TGRAPH_DEVICE wide_attention(const attention_core& core, byte* shared, int warp, int lane)
      : core_(core), layout_(core), shared_(shared), warp_(warp), lane_(lane) {}

  /// `seen` has all that any row sees here, and `seen_by(row)` what that one does.
  TGRAPH_DEVICE void attend(const int* pages, int cached_head, position_range seen, std::invocable<int> auto seen_by) {
    position_range own[Layout::groups][2];
    for_own_rows([&](int group, int i, int row) {
      const position_range wanted = seen_by(row);
      own[group][i] = {wanted.first, lesser(wanted.last, seen.last)};
    });
    TGRAPH_ROLLED
    for (int start = seen.first & -tile_positions; start <= seen.last; start += Layout::tiles * tile_positions) {
      const int own_start = start + place() * tile_positions;
      const byte* values =
          core_.values.tile(pages, cached_head, lesser(start + lane_ % Layout::tiles * tile_positions, seen.last));
      float scores[Layout::groups][4] = {};
      if (own_start <= seen.last) multiply_keys(core_.keys.tile(pages, cached_head, own_start), scores);
      for_own_rows([&](int group, int i, int row) {
        float& early = scores[group][i];
        float& late = scores[group][i + 2];
        const float cap = core_.softcap * log2_of_e;
        early = own[group][i].has(own_start + (lane_ >> 2)) ? capped(early, cap) : -INFINITY;
        late = own[group][i].has(own_start + (lane_ >> 2) + 8) ? capped(late, cap) : -INFINITY;
        const float highest = warp_max<4>(fmaxf(early, late));
        if (lane_ < 4) at<float>(shared_, layout_.statistic(place(), row)) = highest;
      });
      sync();
      weigh(scores);
      sync();
      if (has_values()) add_values(values, {seen.first - start, seen.last - start});
    }
  }

  /// `sink_of(row)` is in units of log 2.
  TGRAPH_DEVICE void finish(std::invocable<int> auto sink_of, std::invocable<const wide_result&> auto write) {
    for_own_rows([&](int group, int i, int row) {
      const float total = warp_sum<4>(rows_[group][i].total);
      if (lane_ < 4) at<float>(shared_, layout_.statistic(place(), row)) = total;
      if (lane_ < 4 && place() == 0) at<float>(shared_, layout_.top(row)) = rows_[group][i].top;
    });
    sync();
    if (!has_values()) return;
    const bool is_odd = (lane_ & 4) != 0;
    TGRAPH_UNROLL
    for (int group = 0; group < Layout::rows / 8; ++group) {
      const int row = 8 * group + 2 * (lane_ & 3) + is_odd;
      softmax whole{at<float>(shared_, layout_.top(row)), 0};
      TGRAPH_UNROLL
      for (int tile = 0; tile < Layout::tiles; ++tile) whole.total += at<float>(shared_, layout_.statistic(tile, row));
      const float sink = sink_of(row);
      const float rescale = whole.raise(sink);
      whole.absorb(sink);
      // Neighbours in g have every other value of the same two rows, and swap so that each has one row whole.
      float values[8];
      TGRAPH_UNROLL
      for (int pair = 0; pair < 4; ++pair) {
        const float* two_rows = sums_[group][pair / 2] + pair % 2 * 2;
        const float other = exchange(is_odd ? two_rows[0] : two_rows[1], 4);
        values[2 * pair] = is_odd ? other : two_rows[0];
        values[2 * pair + 1] = is_odd ? two_rows[1] : other;
      }
      const float scale = rescale * reciprocal(whole.total);
      write(wide_result{row, 32 * warp_ + (lane_ & 24), float4{values[0], values[1], values[2], values[3]} * scale,
                        float4{values[4], values[5], values[6], values[7]} * scale});
    }
  }

 private:
  static constexpr bool shares_tiles = Layout::row_warps > 1;

  static TGRAPH_DEVICE void sync() { sync_at_barrier(1, block_threads); }
  TGRAPH_DEVICE bool has_values() const { return 32 * warp_ < core_.value_size; }
  /// Of this warp's tile, in a round.
  TGRAPH_DEVICE int place() const { return warp_ / Layout::row_warps; }
  TGRAPH_DEVICE int first_group() const { return warp_ % Layout::row_warps * Layout::groups; }

  /// Calls `visit(group, i, row)` for the rows of this lane's scores.
  TGRAPH_DEVICE void for_own_rows(std::invocable<int, int, int> auto visit) const {
    TGRAPH_UNROLL
    for (int i = 0; i < 2 * Layout::groups; ++i)
      visit(i / 2, i % 2, 8 * (first_group() + i / 2) + 2 * (lane_ & 3) + i % 2);
  }

  /// The order of the dimensions makes no difference, so long as keys and queries agree on it.
  TGRAPH_DEVICE void multiply_keys(const byte* tile, float (&scores)[Layout::groups][4]) const {
    constexpr int at_once = shares_tiles ? 2 : 6;
    const int pieces = core_.keys.head_size >> 5;
    const byte* queries = shared_ + layout_.query(8 * first_group() + (lane_ >> 2)) + 16 * (lane_ & 3);
    TGRAPH_ROLLED
    for (int first = 0; first < pieces; first += at_once) {
      cache_piece keys[at_once];
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i)
        keys[i] = cache_piece::read<Type, shares_tiles>(core_.keys, tile, lesser(first + i, pieces - 1), lane_);
      TGRAPH_UNROLL
      for (int i = 0; i < at_once * Layout::groups; ++i) {
        const int piece = first + i / Layout::groups;
        const int group = i % Layout::groups;
        const auto [early, late] = keys[i / Layout::groups];
        const uint4 query = piece < pieces ? at<uint4>(queries, 8 * group * layout_.row_bytes + 64 * piece) : uint4{};
        multiply_add(scores[group], {early.x, late.x, early.y, late.y}, query.x, query.y);
        multiply_add(scores[group], {early.z, late.z, early.w, late.w}, query.z, query.w);
      }
    }
  }

  TGRAPH_DEVICE void weigh(float (&scores)[Layout::groups][4]) {
    for_own_rows([&](int group, int i, int row) {
      float highest = no_score;
      TGRAPH_UNROLL
      for (int tile = 0; tile < Layout::tiles; ++tile)
        highest = fmaxf(highest, at<float>(shared_, layout_.statistic(tile, row)));
      const float rescale = rows_[group][i].raise(highest);
      if (lane_ < 4 && place() == 0) at<float>(shared_, layout_.rescale(row)) = rescale;
      scores[group][i] = rows_[group][i].absorb(scores[group][i]);
      scores[group][i + 2] = rows_[group][i].absorb(scores[group][i + 2]);
    });
    TGRAPH_UNROLL
    for (int group = 0; group < Layout::groups; ++group)
      at<uint2>(shared_, layout_.weights(place(), first_group() + group) + 8 * lane_) = {
          transpose_matrix(pack_halves(scores[group][0], scores[group][1])),
          transpose_matrix(pack_halves(scores[group][2], scores[group][3]))};
  }

  /// Lane `i` knows where tile `i` of the round is. `seen` counts from the round's start. Other cells may hold
  /// anything, and a weight of zero would not hide a NaN.
  TGRAPH_DEVICE void add_values(const byte* own_tile, position_range seen) {
    constexpr int at_once = shares_tiles ? 2 : 4;
    TGRAPH_UNROLL
    for (int group = 0; group < Layout::rows / 8; ++group) {
      const float2 rescale = at<float2>(shared_, layout_.rescale(8 * group + 2 * (lane_ & 3)));
      TGRAPH_UNROLL
      for (int i = 0; i < 8; ++i) sums_[group][i / 4][i % 4] *= i % 2 == 0 ? rescale.x : rescale.y;
    }
    TGRAPH_ROLLED
    for (int first = 0; first < Layout::tiles && first * tile_positions <= seen.last; first += at_once) {
      cache_piece values[at_once];
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i)
        values[i] = cache_piece::read<Type, shares_tiles>(
            core_.values, pointer_to<const byte>(__shfl_sync(all_lanes, address_of(own_tile), first + i)), warp_,
            lane_);
      TGRAPH_UNROLL
      for (int i = 0; i < at_once; ++i) {
        const int position = (first + i) * tile_positions + (lane_ >> 2);
        const uint4 early = seen.has(position) ? values[i].early : uint4{};
        const uint4 late = seen.has(position + 8) ? values[i].late : uint4{};
        const uint4 turned[] = {
            {transpose_matrix(early.x), transpose_matrix(early.y), transpose_matrix(late.x), transpose_matrix(late.y)},
            {transpose_matrix(early.z), transpose_matrix(early.w), transpose_matrix(late.z), transpose_matrix(late.w)}};
        TGRAPH_UNROLL
        for (int group = 0; group < Layout::rows / 8; ++group) {
          const uint2 weights = at<uint2>(shared_, layout_.weights(first + i, group) + 8 * lane_);
          multiply_add(sums_[group][0], turned[0], weights.x, weights.y);
          multiply_add(sums_[group][1], turned[1], weights.x, weights.y);
        }
      }
    }
  }

  const attention_core& core_;
  Layout layout_;
  byte* shared_;
  int warp_;
  int lane_;
  softmax rows_[Layout::groups][2];  ///< Their totals are still to be summed over g and the round's tiles.
  float sums_[Layout::rows / 8][2][4] = {};
};

}  // namespace tgraph::gpu::detail
