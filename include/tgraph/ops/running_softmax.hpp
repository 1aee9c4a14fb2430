#pragma once

#include <tgraph/base/portability.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <concepts>

namespace tgraph::detail {

/// Lower than any score, and finite, so that differences with it are numbers.
inline constexpr float no_score = -1e30F;

template <class T>
concept exponential = std::same_as<decltype(T::of(0.0F)), float>;

struct natural_exponential {
  static TGRAPH_HOST_DEVICE float of(float x) { return expf(x); }
};

/// The online softmax of flash attention, for one query. Weights are relative to the highest score so far, so the
/// caller rescales what it has summed with them whenever that rises.
template <exponential Exponential = natural_exponential> struct running_softmax {
  float top = no_score;
  float total = 0;  ///< Of the weights.

  /// Makes room for scores up to `highest`. Returns the factor for all that was weighed before.
  TGRAPH_HOST_DEVICE float raise(float highest) {
    highest = fmaxf(top, highest);
    const float rescale = Exponential::of(top - highest);
    top = highest;
    total *= rescale;
    return rescale;
  }

  /// Returns the weight of a score for which there is room.
  TGRAPH_HOST_DEVICE float absorb(float score) {
    const float weight = Exponential::of(score - top);
    total += weight;
    return weight;
  }

  /// Likewise for all that another has weighed. Returns the factor for its sums.
  TGRAPH_HOST_DEVICE float absorb(const running_softmax& other) {
    const float factor = Exponential::of(other.top - top);
    total += factor * other.total;
    return factor;
  }
};

}  // namespace tgraph::detail
