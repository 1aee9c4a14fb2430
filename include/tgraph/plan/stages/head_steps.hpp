#pragma once

#include <tgraph/ops/norm.hpp>
#include <tgraph/ops/rope.hpp>
#include <tgraph/ops/rope_settings.hpp>
#include <tgraph/plan/operands.hpp>

#include <type_traits>

namespace tgraph::detail {

/// The operands of a head step other than the head.
template <std::derived_from<ops::head_step> Step> struct step_parameters;

template <> struct step_parameters<ops::rms_norm> {
  const float* gain;
  float epsilon;

  step_parameters(const stage_operands& operands, int step, int /*head_size*/)
      : gain(operands.vector({"gain", step})), epsilon(operands.number({"epsilon", step})) {}
};

template <> struct step_parameters<ops::leading_rms_norm> : step_parameters<ops::rms_norm> {
  int size;

  step_parameters(const stage_operands& operands, int step, int head_size)
      : step_parameters<ops::rms_norm>(operands, step, head_size), size(operands[{"gain", step}].shape.columns) {}
};

/// Ropes differ only in these values, so one kernel can run them all.
template <> struct step_parameters<ops::any_rope> {
  const rope_pair* table;
  const float* factors;
  int pairs;
  int first_pair;
  int distant_pairs;  ///< Those whose values are not neighbours.
  int sign;
  float magnitude;

  TGRAPH_HOST_DEVICE element_pair elements(int pair) const { return elements_of<rope_mode::neox>(pair, distant_pairs); }

  TGRAPH_HOST_DEVICE rotation turn(int pair, const step_row& row, int back = 0) const {
    pair -= first_pair;
    const bool is_turned = static_cast<unsigned>(pair) < static_cast<unsigned>(pairs);
    pair = is_turned ? pair : 0;  // Without a branch, the loads for several pairs overlap.
    const rope_pair own = table[pair];
    const float factor = (factors != nullptr ? factors[pair] : 1) * (row.is_long ? own.long_divisor : 1);
    const int position = (row.positions[own.axis] - back) * (is_turned ? sign : 0);
    return rotation_by<rope_direction::forward>(position * own.turns * precise_reciprocal(factor),
                                                is_turned ? magnitude : 1);
  }
};

template <rope_mode Mode, bool HasFactors, rope_direction Direction>
struct step_parameters<ops::rope<Mode, HasFactors, Direction>> : step_parameters<ops::any_rope> {
  step_parameters(const stage_operands& operands, int step, int /*head_size*/) {
    const angles_view angles = operands.angles({"angles", step});
    table = angles.pairs + run_of(Mode) * angles.dimensions;
    factors = HasFactors ? operands.vector({"factors", step}) : nullptr;
    pairs = ops::rope<Mode>::pairs(angles.dimensions);
    first_pair = 0;
    distant_pairs = Mode == rope_mode::normal ? 0 : pairs;
    sign = Direction == rope_direction::forward ? 1 : -1;
    magnitude = angles.magnitude;
  }
};

template <> struct step_parameters<ops::trailing_rope> : step_parameters<ops::rope<rope_mode::normal>> {
  step_parameters(const stage_operands& operands, int step, int head_size)
      : step_parameters<ops::rope<rope_mode::normal>>(operands, step, head_size) {
    first_pair = head_size / 2 - pairs;
  }

  static TGRAPH_HOST_DEVICE element_pair elements(int pair) { return {2 * pair, 2 * pair + 1}; }
};

template <> struct step_parameters<ops::trailing_rope_back> : step_parameters<ops::trailing_rope> {
  step_parameters(const stage_operands& operands, int step, int head_size)
      : step_parameters<ops::trailing_rope>(operands, step, head_size) {
    sign = -1;
  }
};

template <class Rope> struct step_parameters<ops::block_rope<Rope>> : step_parameters<Rope> {
  int earlier;

  step_parameters(const stage_operands& operands, int step, int head_size)
      : step_parameters<Rope>(operands, step, head_size), earlier(operands.number<int>({"length", step}) - 1) {}

  TGRAPH_HOST_DEVICE rotation turn(int pair, const step_row& row) const {
    return step_parameters<Rope>::turn(pair, row, earlier);
  }
};

/// A trailing rope is not, since knowing it spares a latent row most of its work.
template <class Step>
concept like_any_rope = std::derived_from<Step, ops::any_rope> && !std::same_as<Step, ops::trailing_rope> &&
                        sizeof(step_parameters<Step>) == sizeof(step_parameters<ops::any_rope>);

/// A store or an attention with `any_rope` in place of its own. Their parameters are laid out alike.
template <template <class...> class Reader, class... Step>
auto with_any_rope(Reader<Step...>) -> Reader<std::conditional_t<like_any_rope<Step>, ops::any_rope, Step>...>;

/// Heads, and the steps to apply to each as it is read.
template <std::derived_from<ops::head_step>... Step> struct step_list {
  step_list(const stage_operands& /*operands*/, int /*step*/, int /*head_size*/) {}
  TGRAPH_HOST_DEVICE element_pair elements(int pair) const { return {2 * pair, 2 * pair + 1}; }
};

template <class First, class... Rest> struct step_list<First, Rest...> {
  step_parameters<First> first;
  step_list<Rest...> rest;

  step_list(const stage_operands& operands, int step, int head_size)
      : first(operands, step, head_size), rest(operands, step + 1, head_size) {}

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

  head_source(const stage_operands& operands, operand_name heads)
      : shape(operands[heads].shape), x(operands.input(heads)), steps(operands, 0, shape.columns) {}
};

template <operation Op>
  requires std::derived_from<Op, ops::any_rope>
struct parameters<Op> {
  head_source<Op> source;
  output_view y;

  explicit parameters(const stage_operands& operands) : source(operands, "x"), y(operands.output()) {}
};

}  // namespace tgraph::detail
