#pragma once

#include <tgraph/arrays/view.hpp>
#include <tgraph/ops/rope_settings.hpp>

namespace tgraph::arrays {
namespace detail {

/// A call turns `Count` pairs in each of some heads, which share their angles.
template <rope_mode Mode, bool HasFactors, rope_direction Direction, int Count, class T> struct rope_work {
  static constexpr int heads = 8;
  static constexpr int heads_at_once = 4;

  view<T> y;
  view<const T> x;
  view<const std::int32_t> positions;
  view<const float> factors;
  rope_settings settings;
  rope_curve curve{settings};
  int pairs = ops::rope<Mode>::pairs(settings.dimensions);
  axes calls{{y.extents[0] / 2 / Count, divide_up(y.extents[1], heads), y.extents[2], y.extents[3]}};

  TGRAPH_HOST_DEVICE rotation turn(int pair, std::int64_t token) const {
    if (pair >= pairs) return {};
    const auto [axis, exponent] = axis_of<Mode>(pair, settings.sections);
    double turns = *positions.at({{token, axis}}) * curve.turns(exponent) * curve.stretch(pair);
    if constexpr (HasFactors) turns *= precise_reciprocal(*factors.at({{pair}}));
    return rotation_by<Direction>(turns, curve.magnitude);
  }

  TGRAPH_HOST_DEVICE void operator()(std::int64_t flat) const {
    const axes call = unflatten(flat, calls);
    const int first_pair = static_cast<int>(call[0]) * Count;
    const element_pair first = elements_of<Mode>(first_pair, pairs);
    const bool are_neighbours = Mode == rope_mode::normal || first_pair >= pairs;
    const int starts[] = {first.first, are_neighbours ? first.first + Count : first.second};
    rotation turns[Count];
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) turns[i] = turn(first_pair + i, call[2]);

    const std::int64_t end = lesser(y.extents[1], (call[1] + 1) * heads);
    for (std::int64_t head = call[1] * heads; head < end; head += heads_at_once) {
      run<T, Count> runs[heads_at_once][2];
      TGRAPH_UNROLL
      for (int i = 0; i < 2 * heads_at_once; ++i)
        runs[i / 2][i % 2] = load_run<Count>(x.at({{starts[i % 2], lesser(head + i / 2, end - 1), call[2], call[3]}}));
      TGRAPH_UNROLL
      for (int i = 0; i < heads_at_once; ++i) {
        if (head + i >= end) break;
        if (first_pair < pairs) rotate(runs[i], turns);
        for (int half = 0; half < 2; ++half)
          store_run(y.at({{starts[half], head + i, call[2], call[3]}}), runs[i][half]);
      }
    }
  }

  static TGRAPH_HOST_DEVICE void rotate(run<T, Count> (&runs)[2], const rotation (&turns)[Count]) {
    TGRAPH_UNROLL
    for (int i = 0; i < Count; ++i) {
      T& first = Mode == rope_mode::normal ? runs[2 * i / Count].values[2 * i % Count] : runs[0].values[i];
      T& second = Mode == rope_mode::normal ? runs[(2 * i + 1) / Count].values[(2 * i + 1) % Count] : runs[1].values[i];
      const float u = to_float(first);
      const float v = to_float(second);
      first = from_float<T>(u * turns[i].cosine - v * turns[i].sine);
      second = from_float<T>(u * turns[i].sine + v * turns[i].cosine);
    }
  }
};

template <rope_mode Mode, bool HasFactors, rope_direction Direction, class T>
void rope(const executor auto& where, view<T> y, view<const T> x, view<const std::int32_t> positions,
          const rope_settings& settings, view<const float> factors) {
  const int* sections = settings.sections;
  const int position_axes = Mode == rope_mode::normal || Mode == rope_mode::neox ? 1 : 4;
  require(x.extents == y.extents && x.extents[0] < 1 << 30, "rope's result must have the extents of its input");
  require(positions.extents[0] == x.extents[2] && positions.extents[1] >= position_axes, "rope needs ", position_axes,
          " runs of ", x.extents[2], " positions, but has ", positions.extents[1], " of ", positions.extents[0]);
  require(settings.dimensions > 0 && settings.base > 0 && settings.scale > 0 &&
              (sections[0] | sections[1] | sections[2] | sections[3]) >= 0,
          "rope's dimensions, base and scale must be positive, and its sections not negative");
  const tgraph::operand heads{"the input", {static_cast<int>(x.extents[0])}};
  const tgraph::operand angles{"rope", {settings.dimensions, sections[0] + sections[1] + sections[2] + sections[3]}};
  if (HasFactors) ops::rope<Mode>::result(heads, angles, {"the factors", {static_cast<int>(factors.extents[0])}});
  ops::rope<Mode>::result(heads, angles);

  const auto in_runs_of = [&]<int Count> {
    const rope_work<Mode, HasFactors, Direction, Count, T> work{y, x, positions, factors, settings};
    where.for_each(work.calls.product(), work);
  };
  const bool has_wide_runs =
      has_runs(x, 4) && has_runs(y, 4) && x.extents[0] % 8 == 0 && ops::rope<Mode>::pairs(settings.dimensions) % 4 == 0;
  has_wide_runs ? in_runs_of.template operator()<4>() : in_runs_of.template operator()<1>();
}

}  // namespace detail

/// `x` and `y` are [values, heads, tokens, batch], and may be the same. `positions` is [tokens], or [tokens, 4] in the
/// modes with sections.
template <rope_mode Mode, rope_direction Direction = rope_direction::forward, element T>
void rope(const executor auto& where, view<T> y, std::type_identity_t<view<const T>> x,
          view<const std::int32_t> positions, const rope_settings& settings) {
  detail::rope<Mode, false, Direction>(where, y, x, positions, settings, {});
}

/// Pair `i`'s frequency is also divided by `factors[i]`.
template <rope_mode Mode, rope_direction Direction = rope_direction::forward, element T>
void rope(const executor auto& where, view<T> y, std::type_identity_t<view<const T>> x,
          view<const std::int32_t> positions, const rope_settings& settings, view<const float> factors) {
  detail::rope<Mode, true, Direction>(where, y, x, positions, settings, factors);
}

}  // namespace tgraph::arrays
