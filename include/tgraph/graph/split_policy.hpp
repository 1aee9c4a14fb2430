#pragma once

#include <tgraph/graph/op.hpp>

#include <array>
#include <cstddef>
#include <string_view>

namespace tgraph {

/// A row of a split policy. Weights, caches and states that a policy does not list are mirrored.
struct placement {
  std::string_view name;
  split how;
  /// The weights of a layer that have the same word here are cut at the same places. If it is also a setting, such as
  /// a count of heads, that is how many parts there are that must stay whole.
  std::string_view along{};
  /// A setting that says how many times the parts come round. Each of these segments is cut alike.
  std::string_view segments{};

  /// A setting that counts finer parts, such as query heads. With too few parts for the ranks, this weight's are
  /// copied, so that the others can be cut between those.
  std::string_view copied_for{};
};

/// A policy with more rows. Of those with one name, the last counts.
template <std::size_t Count, std::size_t More>
constexpr std::array<placement, Count + More> extend(const std::array<placement, Count>& policy,
                                                     const placement (&more)[More]) {
  std::array<placement, Count + More> all{};
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = i < Count ? policy[i] : more[i - Count];
  return all;
}

namespace detail {
inline constexpr std::array<placement, 0> one_device{};
}

}  // namespace tgraph
