#pragma once

#include <tgraph/base/portability.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

// Where linked tensors are cut. They consist of the same number of parts, such as heads, and cuts fall between those.
namespace tgraph::detail {

/// One of the linked tensors.
struct linked_extent {
  std::int64_t each_part;  ///< Its rows or columns.
  int block = 1;           ///< How many of those must stay together.
};

/// Rank `r` has the parts from `bounds[r]` up to `bounds[r + 1]`.
struct boundaries {
  std::vector<std::int64_t> bounds;
  std::int64_t least;  ///< The fewest parts that are a legal slice.
};

/// Cuts the same tensors of one layer after another. What rounding takes from a rank in one, it gives back in the next.
class cutter {
 public:
  static constexpr int preferred_multiple = 128;

  explicit cutter(std::span<const double> shares) : fractions_(shares.begin(), shares.end()), owed_(shares.size()) {
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& each : fractions_) each /= total;
  }

  boundaries cut(std::int64_t parts, std::span<const linked_extent> tensors) {
    std::int64_t least = 1;
    std::int64_t widest = 1;
    for (const linked_extent& each : tensors) {
      least = std::lcm(least, parts_for(each.block, each.each_part));
      widest = greater(widest, each.each_part);
    }
    if (parts % least != 0) least = parts;
    const std::int64_t preferred = std::lcm(least, parts_for(preferred_multiple, widest));
    bool leaves_one_idle = false;
    for (const double each : fractions_)
      leaves_one_idle = leaves_one_idle || each * static_cast<double>(parts) < static_cast<double>(preferred) - 1e-6;
    const std::int64_t step = leaves_one_idle ? least : preferred;

    boundaries found{{0}, least};
    for (const std::int64_t count : deal(static_cast<double>(parts) / static_cast<double>(step)))
      found.bounds.push_back(lesser(parts, found.bounds.back() + count * step));
    for (std::size_t rank = 0; rank < owed_.size(); ++rank)
      owed_[rank] += fractions_[rank] -
                     static_cast<double>(found.bounds[rank + 1] - found.bounds[rank]) / static_cast<double>(parts);
    return found;
  }

 private:
  static std::int64_t parts_for(std::int64_t multiple, std::int64_t each_part) {
    return multiple / std::gcd(multiple, each_part);
  }

  /// Each rank gets its share rounded down, and the rest go to those that are owed most. The last step may be short.
  std::vector<std::int64_t> deal(double steps) const {
    std::vector<std::int64_t> counts;
    std::vector<double> claims;
    auto left = static_cast<std::int64_t>(std::ceil(steps));
    for (std::size_t rank = 0; rank < fractions_.size(); ++rank) {
      const double fair = fractions_[rank] * steps;
      left -= counts.emplace_back(static_cast<std::int64_t>(fair + 1e-6));
      claims.push_back(fair - static_cast<double>(counts.back()) + owed_[rank] * steps);
    }
    for (; left > 0; --left) {
      std::size_t best = 0;
      for (std::size_t rank = 1; rank < claims.size(); ++rank) best = claims[rank] > claims[best] + 1e-9 ? rank : best;
      ++counts[best];
      --claims[best];
    }
    return counts;
  }

  std::vector<double> fractions_;
  std::vector<double> owed_;  ///< In whole tensors.
};

}  // namespace tgraph::detail
