#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/decode_plan.hpp>
#include <tgraph/cuda/attention/scores.cuh>
#include <tgraph/cuda/device/memory_access.cuh>

namespace tgraph::gpu::detail {

/// One warp's running softmax over a stream of tiles. The products' eight columns are the bundle's heads:
/// scores = keys * queries, and then sums += values^T * weights. Lane (g, t) holds heads 2t and 2t + 1.
template <int Width, cell_type Type> class running_attention {
 public:
  /// The warp owns every other group of 16 values, from `first_group`.
  TGRAPH_DEVICE running_attention(const cache_view& cache, int first_group, int lane)
      : tiles_(cache, lane), lane_(lane), first_group_(first_group) {}

  /// The tile's positions from `first` to `last` are visible. The other cells may hold anything.
  TGRAPH_DEVICE void add(const byte* keys, const byte* values, const byte* own_query, int first, int last, float cap) {
    if (Width > 128) tiles_.groups = opaque(tiles_.groups);  // Or each group's offsets are kept, and spill.
    if (Width > 64) tiles_.type = cache_type{opaque(static_cast<int>(tiles_.type))};
    float scores[2][4] = {};
    TGRAPH_UNROLL
    for (int group = 0; group < Width / 16; ++group) {
      const auto query = [&](int offset) {
        return group < tiles_.groups ? at<word>(own_query, 32 * group + offset) : 0;
      };
      multiply_add(scores[group % 2], tiles_.template fragment<false>(keys, existing(group)), query(0), query(16));
    }

    const auto is_visible = [&](int position) { return position >= first && position <= last; };
    float weights[4];
    float rescale[2];
    TGRAPH_UNROLL
    for (int i = 0; i < 4; ++i) weights[i] = scores[0][i] + scores[1][i];
    if (cap != 0) {
      TGRAPH_UNROLL
      for (float& score : weights) score = capped(score, cap);
    }
    TGRAPH_UNROLL
    for (int head = 0; head < 2; ++head) {
      const float early = is_visible(lane_ >> 2) ? weights[head] : -INFINITY;
      const float late = is_visible((lane_ >> 2) + 8) ? weights[head + 2] : -INFINITY;
      rescale[head] = heads_[head].raise(warp_max<4>(fmaxf(early, late)));
      weights[head] = heads_[head].absorb(early);
      weights[head + 2] = heads_[head].absorb(late);
    }

    const auto keep = [&](int position) {
      return (is_visible(position) ? 0xffffU : 0) | (is_visible(position + 1) ? 0xffff0000U : 0);
    };
    const word keep_early = keep(2 * (lane_ & 3));  // A weight of zero would not hide a NaN.
    const word keep_late = keep(2 * (lane_ & 3) + 8);
    const word early = transpose_matrix(pack_halves(weights[0], weights[1]));
    const word late = transpose_matrix(pack_halves(weights[2], weights[3]));
    TGRAPH_UNROLL
    for (int i = 0; i < Width / 32; ++i) {
      TGRAPH_UNROLL
      for (int k = 0; k < 4; ++k) sums_[i].values[0][k] *= rescale[k % 2];
      const uint4 v = tiles_.template fragment<true>(values, existing(first_group_ + 2 * i));
      multiply_add(sums_[i].values[0], {v.x & keep_early, v.y & keep_early, v.z & keep_late, v.w & keep_late}, early,
                   late);
    }
  }

  TGRAPH_DEVICE void save(byte* shared, const attention_layout& layout, int stream, int heads) const {
    const float totals[] = {warp_sum<4>(heads_[0].total), warp_sum<4>(heads_[1].total)};
    TGRAPH_UNROLL
    for (int own = 0; own < 2; ++own) {
      const int head = 2 * (lane_ & 3) + own;
      if (head < heads && lane_ < 4 && first_group_ == 0)
        at<float2>(shared, layout.statistics(stream, head)) = {heads_[own].top, totals[own]};
      float* to = &at<float>(shared, layout.sums(stream, head)) + 16 * first_group_ + (lane_ >> 2);
      TGRAPH_UNROLL
      for (int i = 0; i < Width / 32; ++i) {
        if (head >= heads || first_group_ + 2 * i >= tiles_.groups) continue;
        to[32 * i] = sums_[i].values[0][own];
        to[32 * i + 8] = sums_[i].values[0][own + 2];
      }
    }
  }

  /// After the last tile, in place of `save`, for what follows.
  TGRAPH_DEVICE void sum_totals() {
    TGRAPH_UNROLL
    for (softmax& head : heads_) head.total = warp_sum<4>(head.total);
  }

  /// Of one of this lane's two heads.
  TGRAPH_DEVICE softmax of_head(int own) const { return heads_[own]; }

  /// Calls `visit(column, sum)` for this lane's values of that head, and perhaps for some past its end.
  TGRAPH_DEVICE void for_each_sum(int own, std::invocable<int, float> auto visit) const {
    TGRAPH_UNROLL
    for (int i = 0; i < Width / 16; ++i)
      visit(16 * first_group_ + i / 2 * 32 + i % 2 * 8 + (lane_ >> 2), sums_[i / 2].values[0][own + i % 2 * 2]);
  }

  /// Writes this lane's registers 32 apart.
  TGRAPH_DEVICE void store_partial(float4* to) const {
    to[0] = {heads_[0].top, heads_[0].total, heads_[1].top, heads_[1].total};
    TGRAPH_UNROLL
    for (int i = 0; i < Width / 32; ++i) to[32 * (i + 1)] = sums_[i].quad(0);
  }

  TGRAPH_DEVICE void clear() {
    heads_[0] = heads_[1] = {};
    TGRAPH_UNROLL
    for (auto& each : sums_) each = {};
  }

  TGRAPH_DEVICE void add_partial(const float4* from) {
    const float4 other = load_from_l2(from);
    const float2 own{heads_[0].raise(other.x), heads_[1].raise(other.z)};
    const float2 added{heads_[0].absorb({other.x, other.y}), heads_[1].absorb({other.z, other.w})};
    TGRAPH_UNROLL
    for (int i = 0; i < Width / 32; ++i) {
      const float4 kept = sums_[i].quad(0) * float4{own.x, own.y, own.x, own.y};
      sums_[i] = {};
      sums_[i].add_quad(0, kept + load_from_l2(from + 32 * (i + 1)) * float4{added.x, added.y, added.x, added.y});
    }
  }

 private:
  /// Past the end of a head, products are wasted and not skipped: without branches they overlap.
  TGRAPH_DEVICE int existing(int group) const { return lesser(group, tiles_.groups - 1); }

  tile_reader<Type> tiles_;
  int lane_;
  int first_group_;
  register_tile<float, 8> sums_[Width / 32];
  softmax heads_[2];  ///< Their totals are still to be summed over g.
};

}  // namespace tgraph::gpu::detail
