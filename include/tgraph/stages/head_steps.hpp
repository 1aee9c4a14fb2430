#pragma once

#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/runtime/operands.hpp>
#include <tgraph/runtime/rope_settings.hpp>

namespace tgraph::detail {

/// The operands of a head step other than the head.
template <std::derived_from<ops::head_step> Step> struct step_parameters;

template <> struct step_parameters<ops::rms_norm> {
  const float* gain;
  float epsilon;

  explicit step_parameters(operand_cursor& operands)
      : gain(operands.vector()), epsilon(static_cast<float>(operands.number())) {}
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

  TGRAPH_HOST_DEVICE element_pair elements(int pair) const { return elements_of<Mode>(pair, pairs); }

  TGRAPH_HOST_DEVICE rotation turn(int pair, const step_row& row) const {
    const bool is_turned = pair < pairs;
    pair = is_turned ? pair : 0;  // Without a branch, the loads for several pairs overlap.
    const auto [axis, exponent] = axis_of<Mode>(pair, angles.sections);
    double turns = (is_turned ? row.positions[axis] : 0) * angles.turns[exponent] * angles.stretch[pair];
    if constexpr (HasFactors) turns *= precise_reciprocal(factors[pair]);
    return rotation_by<Direction>(turns, is_turned ? angles.magnitude : 1);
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
  requires std::derived_from<Op, ops::any_rope>
struct parameters<Op> {
  head_source<Op> source;
  output_view y;

  explicit parameters(operand_cursor& operands) : source(operands), y(operands.output()) {}
};

}  // namespace tgraph::detail
