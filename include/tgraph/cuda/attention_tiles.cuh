#pragma once

#include <tgraph/cuda/attention_plan.cuh>
#include <tgraph/cuda/cache.cuh>

namespace tgraph::gpu::detail {

inline constexpr float log2_of_e = 1.44269504F;
inline constexpr float no_score = -1e30F;

/// Scores are kept in units of log 2. `cap` is too, or is 0.
TGRAPH_DEVICE float capped(float score, float cap) {
  return cap == 0 ? score : cap - __fdividef(2 * cap, 1 + exp2f(fminf(__fdividef(2 * log2_of_e * score, cap), 100)));
}

/// One warp's running softmax over a stream of tiles. The products' eight columns are the bundle's heads:
/// scores = keys * queries, and then sums += values^T * weights. Lane (g, t) holds heads 2t and 2t + 1.
template <int MostGroups> class running_attention {
 public:
  /// The warp owns `groups` groups of 16 values, from `first_group`.
  TGRAPH_DEVICE running_attention(int tile_bytes, int half, int lane)
      : tile_bytes_(tile_bytes), lane_(lane), all_groups_(tile_bytes / 512), first_group_(half * ((all_groups_ + 1) / 2)), groups_((all_groups_ + 1 - half) / 2) {}

  /// The tile's positions from `first` to `last` are visible. The other cells may hold anything.
  TGRAPH_DEVICE void add(const byte* keys, const byte* values, const byte* own_query, int first, int last, float cap) {
    float scores[2][4] = {};
#pragma unroll 2
    for (int group = 0; group < all_groups_; group += 2) {
      TGRAPH_UNROLL
      for (int i = 0; i < 2; ++i)
        if (i == 0 || group + 1 < all_groups_)
          multiply_add(scores[i], cache_fragment< false>(keys, tile_bytes_, group + i, lane_),
                       at<word>(own_query, 32 * (group + i)), at<word>(own_query, 32 * (group + i) + 16));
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
      const float highest = warp_max<4>(fmaxf(top_[head], fmaxf(early, late)));
      rescale[head] = exp2f(top_[head] - highest);
      top_[head] = highest;
      weights[head] = exp2f(early - highest);
      weights[head + 2] = exp2f(late - highest);
      total_[head] = fmaf(total_[head], rescale[head], weights[head] + weights[head + 2]);
    }

    const auto keep = [&](int position) { return (is_visible(position) ? 0xffffU : 0) | (is_visible(position + 1) ? 0xffff0000U : 0); };
    const word keep_early = keep(2 * (lane_ & 3));  // A weight of zero would not hide a NaN.
    const word keep_late = keep(2 * (lane_ & 3) + 8);
    const word early = transpose_matrix(pack_halves(weights[0], weights[1]));
    const word late = transpose_matrix(pack_halves(weights[2], weights[3]));
    for_own_groups([&](int i) {
      TGRAPH_UNROLL
      for (int k = 0; k < 4; ++k) sums_[i][k] *= rescale[k % 2];
      const uint4 v = cache_fragment< true>(values, tile_bytes_, first_group_ + lesser(i, groups_ - 1), lane_);
      multiply_add(sums_[i], {v.x & keep_early, v.y & keep_early, v.z & keep_late, v.w & keep_late}, early, late);
    });
  }

  TGRAPH_DEVICE void save(byte* shared, const attention_layout& layout, int stream, int heads) {
    TGRAPH_UNROLL
    for (int own = 0; own < 2; ++own) {
      const float total = warp_sum<4>(total_[own]);
      const int head = 2 * (lane_ & 3) + own;
      if (head >= heads) continue;
      if (lane_ < 4 && first_group_ == 0) at<float2>(shared, layout.statistics(stream, head)) = {top_[own], total};
      float* to = &at<float>(shared, layout.sums(stream, head)) + 16 * first_group_ + (lane_ >> 2);
      for_own_groups([&](int i) {
        if (i >= groups_) return;
        to[16 * i] = sums_[i][own];
        to[16 * i + 8] = sums_[i][own + 2];
      });
    }
  }

 private:
  /// It may visit one group too many: branching less often lets the products overlap.
  TGRAPH_DEVICE void for_own_groups(std::invocable<int> auto visit) const {
    TGRAPH_UNROLL
    for (int i = 0; i < MostGroups; i += 2) {
      if (i >= groups_) break;
      visit(i);
      visit(i + 1);
    }
  }

  int tile_bytes_;
  int lane_;
  int all_groups_;
  int first_group_;
  int groups_;
  float sums_[MostGroups][4] = {};
  float top_[2] = {no_score, no_score};
  float total_[2] = {};
};

}  // namespace tgraph::gpu::detail
