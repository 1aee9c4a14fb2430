#pragma once

#include <tgraph/ops/rope.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph {

/// Pair `i` turns by `base^(-2i / dimensions) * scale` for each position.
struct rope_settings {
  int dimensions;  ///< How many values of a head are rotated.
  double base = 10000;
  double scale = 1;
  double magnitude = 1;  ///< Multiplies the rotated values.
  int sections[4] = {};  ///< Pairs for each position axis, in the modes that have several.

  // YaRN leaves pairs that turn often in the original context unscaled, and blends those in between.
  double extrapolation = 0;  ///< 1 for YaRN.
  double original_context = 4096;
  double fast_turns = 32;
  double slow_turns = 1;
  bool truncates = true;  ///< The blend starts and ends at whole pairs.
};

namespace detail {

/// What rope's settings come to.
class rope_curve {
 public:
  explicit rope_curve(const rope_settings& given)
      : magnitude(static_cast<float>(given.magnitude * (given.extrapolation != 0 ? 1 - 0.1 * log(given.scale) : 1))),
        step_(-2 * log2(given.base) / given.dimensions),
        scale_(given.scale),
        extrapolation_(given.extrapolation) {
    if (extrapolation_ == 0) return;
    const auto pair_turning = [&](double times) {
      return given.dimensions * log(given.original_context / (full_turn * times)) / (2 * log(given.base));
    };
    const double fast = pair_turning(given.fast_turns);
    const double slow = pair_turning(given.slow_turns);
    low_ = fmax(0, given.truncates ? floor(fast) : fast);
    slope_ = 1 / fmax(0.001, fmin(given.dimensions - 1, given.truncates ? ceil(slow) : slow) - low_);
  }

  /// A pair makes `turns(exponent) * stretch(pair)` whole turns for each position.
  TGRAPH_HOST_DEVICE double turns(int exponent) const { return exp2(step_ * exponent) * (1 / full_turn); }
  TGRAPH_HOST_DEVICE double stretch(int pair) const {
    const double kept = extrapolation_ * (1 - fmin(fmax((pair - low_) * slope_, 0.0), 1.0));
    return scale_ * (1 - kept) + kept;
  }

  float magnitude;

 private:
  static constexpr double full_turn = 6.283185307179586;

  double step_;
  double scale_;
  double extrapolation_;
  double low_ = 0;
  double slope_ = 0;
};

struct element_pair {
  int first;
  int second;
};

struct rotation {
  float cosine = 1;
  float sine = 0;
};

/// The values that are not rotated are paired too, with their neighbours.
template <rope_mode Mode> TGRAPH_HOST_DEVICE element_pair elements_of(int pair, int rotated_pairs) {
  if (Mode == rope_mode::normal || pair >= rotated_pairs) return {2 * pair, 2 * pair + 1};
  return {pair, pair + rotated_pairs};
}

/// Which of a `rope_table`'s runs of pairs a mode reads.
constexpr int run_of(rope_mode mode) {
  return mode == rope_mode::vision ? 3 : mode == rope_mode::interleaved ? 2 : mode == rope_mode::sections ? 1 : 0;
}

struct rope_axis {
  int axis;
  int exponent;
};

template <rope_mode Mode> TGRAPH_HOST_DEVICE rope_axis axis_of(int pair, [[maybe_unused]] const int* sections) {
  if constexpr (Mode == rope_mode::normal || Mode == rope_mode::neox) {
    return {0, pair};
  } else {
    int place = pair % (sections[0] + sections[1] + sections[2] + sections[3]);
    if (Mode == rope_mode::interleaved) return {place < 3 * sections[place % 3] ? place % 3 : 3, pair};
    int axis = 0;
    for (; place >= sections[axis]; ++axis) place -= sections[axis];
    return {axis, Mode == rope_mode::vision ? place : pair};
  }
}

/// `turns` is a double, since in float the angle drifts at long contexts.
template <rope_direction Direction> TGRAPH_HOST_DEVICE rotation rotation_by(double turns, float magnitude) {
  const float angle = 6.2831853F * static_cast<float>(turns - rint(turns));
  const float signed_magnitude = Direction == rope_direction::forward ? magnitude : -magnitude;
#ifdef __CUDA_ARCH__
  return {magnitude * __cosf(angle), signed_magnitude * __sinf(angle)};  // Exact to 2^-21 within half a turn.
#else
  return {magnitude * cosf(angle), signed_magnitude * sinf(angle)};
#endif
}

TGRAPH_HOST_DEVICE double precise_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  const double estimate = __fdividef(1, x);  // One Newton step is far cheaper than a division of doubles.
  return estimate * (2 - x * estimate);
#else
  return 1.0 / x;
#endif
}

}  // namespace detail
}  // namespace tgraph
