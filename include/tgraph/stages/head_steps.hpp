#pragma once

#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/runtime/operands.hpp>

#include <math.h>  // NOLINT(modernize-deprecated-headers)

namespace tgraph::detail {

/// The operands of a head step other than the head.
template <std::derived_from<ops::head_step> Step> struct step_parameters;

template <> struct step_parameters<ops::rms_norm> {
  const float* gain;
  float epsilon;

  explicit step_parameters(operand_cursor& operands)
      : gain(operands.vector()), epsilon(static_cast<float>(operands.number())) {}
};

struct element_pair {
  int first;
  int second;
};

struct rotation {
  float cosine = 1;
  float sine = 0;
};

template <rope_mode Mode, bool HasFactors, rope_direction Direction>
struct step_parameters<ops::rope<Mode, HasFactors, Direction>> {
  angles_view angles;
  const float* factors;
  int pairs;

  explicit step_parameters(operand_cursor& operands)
      : angles(operands.angles()),
        factors(HasFactors ? operands.vector() : nullptr),
        pairs(ops::rope<Mode>::pairs(angles.dimensions)) {}

  /// The values that are not rotated are paired too, with their neighbours.
  TGRAPH_HOST_DEVICE element_pair elements(int pair) const {
    if (Mode == rope_mode::normal || pair >= pairs) return {2 * pair, 2 * pair + 1};
    return {pair, pair + pairs};
  }

  /// The angle is formed in double: in float it drifts at long contexts.
  TGRAPH_HOST_DEVICE rotation turn(int pair, const step_row& row) const {
    const bool is_turned = pair < pairs;
    pair = is_turned ? pair : 0;  // Without a branch, the loads for several pairs overlap.
    int exponent = pair;
    const int position = position_for(pair, row, exponent);
    double turns = position * angles.turns[exponent] * angles.stretch[pair];
    if constexpr (HasFactors) turns *= reciprocal(factors[pair]);
    const float angle = is_turned ? 6.2831853F * static_cast<float>(turns - rint(turns)) : 0;
    const float magnitude = is_turned ? angles.magnitude : 1;
    const float signed_magnitude = Direction == rope_direction::forward ? magnitude : -magnitude;
#ifdef __CUDA_ARCH__
    return {magnitude * __cosf(angle), signed_magnitude * __sinf(angle)};  // Exact to 2^-21 within half a turn.
#else
    return {magnitude * cosf(angle), signed_magnitude * sinf(angle)};
#endif
  }

 private:
  static TGRAPH_HOST_DEVICE double reciprocal(float x) {
#ifdef __CUDA_ARCH__
    const double estimate = __fdividef(1, x);  // One Newton step is far cheaper than a division of doubles.
    return estimate * (2 - x * estimate);
#else
    return 1.0 / x;
#endif
  }

  TGRAPH_HOST_DEVICE int position_for(int pair, const step_row& row, int& exponent) const {
    const int* sections = angles.sections;
    int axis = 0;
    if constexpr (Mode != rope_mode::normal && Mode != rope_mode::neox) {
      int place = pair % (sections[0] + sections[1] + sections[2] + sections[3]);
      if constexpr (Mode == rope_mode::interleaved) {
        axis = place < 3 * sections[place % 3] ? place % 3 : 3;
      } else {
        for (; place >= sections[axis]; ++axis) place -= sections[axis];
        if constexpr (Mode == rope_mode::vision) exponent = place;
      }
    }
    return row.positions[axis];
  }
};

/// Heads, and the steps to apply to each as it is read.
template <std::derived_from<ops::head_step>... Step> struct step_list {
  explicit step_list(operand_cursor& /*operands*/) {}
  TGRAPH_HOST_DEVICE element_pair elements(int pair) const { return {2 * pair, 2 * pair + 1}; }
};

template <class First, class... Rest> struct step_list<First, Rest...> {
  step_parameters<First> first;
  step_list<Rest...> rest;

  explicit step_list(operand_cursor& operands) : first(operands), rest(operands) {}

  TGRAPH_HOST_DEVICE element_pair elements(int pair) const {
    if constexpr (std::derived_from<First, ops::any_rope>) {
      return first.elements(pair);
    } else {
      return rest.elements(pair);
    }
  }
};

template <std::derived_from<ops::head_step>... Step> struct head_source {
  tgraph::shape shape;
  input_view x;
  step_list<Step...> steps;

  explicit head_source(operand_cursor& operands) : shape(operands.next_shape()), x(operands.input()), steps(operands) {}
};

template <operation Op>
  requires std::derived_from<Op, ops::head_step>
struct parameters<Op> {
  head_source<Op> source;
  output_view y;

  explicit parameters(operand_cursor& operands) : source(operands), y(operands.output()) {}
};

}  // namespace tgraph::detail
