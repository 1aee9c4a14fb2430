#pragma once

#include <tgraph/cuda/attention/sparse/records.hpp>
#include <tgraph/cuda/executor/step_kernel/context.cuh>
#include <tgraph/cuda/matmul/routing/route_scores.cuh>

namespace tgraph::gpu::detail {

/// One block lists the best of some scores, by a radix selection. CUB's would wait for the step kernel's producer too.
class best_scores {
 public:
  /// The scores are complete, and there are more than `wanted`.
  TGRAPH_DEVICE best_scores(const consumer& context, const float* scores, int count)
      : context_(context), space_(at<selection_space>(context.shared, 0)), scores_(scores), count_(count) {}

  TGRAPH_DEVICE void list(int wanted, const output_view& y) const {
    const key least = least_of_best(wanted);
    int listed = 0;
    for_each_batch([&](auto key_at, auto index_of) TGRAPH_INLINE {
      word chosen = 0;
      TGRAPH_UNROLL
      for (int i = 0; i < each; ++i) chosen |= word{index_of(i) < count_ && key_at(i) >= least} << i;
      const int2 before = sum_before(__popc(chosen));
      int place = listed + before.x;
      TGRAPH_UNROLL
      for (int i = 0; i < each; ++i)
        if ((chosen >> i & 1) != 0) context_.write(y, place++, static_cast<float>(index_of(i)));
      listed += before.y;
    });
  }

 private:
  /// A score's bits above its place counted from the end, so no two are equal.
  using key = std::uint64_t;
  static constexpr int digit_bits = selection_space::digit_bits;
  static constexpr int digits = 1 << digit_bits;
  static constexpr int key_bits = 5 * digit_bits;
  static constexpr int each = 16;
  static_assert(most_indices <= 1 << (key_bits - 32) && digits == 4 * block_threads);

  TGRAPH_DEVICE int thread() const { return 32 * context_.warp + context_.lane; }

  TGRAPH_DEVICE void for_each_batch(auto visit) const {
    TGRAPH_ROLLED
    for (int first = 0; first < count_; first += each * block_threads) {
      const auto index_of = [&](int i) { return first + 4 * (i / 4 * block_threads + thread()) + i % 4; };
      float4 fours[each / 4];
      TGRAPH_UNROLL
      for (int i = 0; i < each / 4; ++i)
        fours[i] = load_from_l2_if(index_of(4 * i) < count_, scores_ + index_of(4 * i));
      const auto key_at = [&](int i) {
        const float4 four = fours[i / 4];
        const float score = i % 4 == 0 ? four.x : i % 4 == 1 ? four.y : i % 4 == 2 ? four.z : four.w;
        return key{static_cast<word>(key_of(score)) ^ 1U << 31} << (key_bits - 32) |
               static_cast<word>(most_indices - 1 - index_of(i));
      };
      visit(key_at, index_of);
    }
  }

  /// Over the earlier threads, and over all.
  TGRAPH_DEVICE int2 sum_before(int own) const {
    const int in_warp = warp_prefix_sum(own);
    if (context_.lane == 31) space_.of_warps[context_.warp] = in_warp;
    context_.sync();
    const int of_warp = context_.lane < block_warps ? space_.of_warps[context_.lane] : 0;
    context_.sync();
    const int before = __reduce_add_sync(all_lanes, context_.lane < context_.warp ? of_warp : 0);
    const int all = __reduce_add_sync(all_lanes, of_warp);
    return {in_warp - own + before, all};
  }

  /// It settles a digit at a time, and stops once all the keys that start so are wanted.
  TGRAPH_DEVICE key least_of_best(int wanted) const {
    auto& own_counts = reinterpret_cast<int4*>(space_.counts)[thread()];  // The highest digit comes first.
    key start = 0;
    TGRAPH_ROLLED
    for (int shift = key_bits - digit_bits;; shift -= digit_bits) {
      own_counts = {};
      context_.sync();
      for_each_batch([&](auto key_at, auto index_of) TGRAPH_INLINE {
        TGRAPH_UNROLL
        for (int i = 0; i < each; ++i)
          if (const key digit = (key_at(i) >> shift) - (start << digit_bits); index_of(i) < count_ && digit < digits)
            atomicAdd(&space_.counts[digits - 1 - digit], 1);
      });
      context_.sync();

      const int counts[] = {own_counts.x, own_counts.y, own_counts.z, own_counts.w};
      int left = wanted - sum_before(counts[0] + counts[1] + counts[2] + counts[3]).x;
      TGRAPH_UNROLL
      for (int i = 0; i < 4; left -= counts[i++]) {
        if (left <= 0 || left > counts[i]) continue;
        space_.digit = digits - 1 - 4 * thread() - i;
        space_.wanted = left;
        space_.found = counts[i];
      }
      context_.sync();
      start = start << digit_bits | space_.digit;
      wanted = space_.wanted;
      if (shift == 0 || uniform(space_.found - wanted) == 0) return start << shift;
    }
  }

  const consumer& context_;
  selection_space& space_;
  const float* scores_;
  int count_;
};

}  // namespace tgraph::gpu::detail
