#pragma once

#include <tgraph/plan/stages/pointwise.hpp>
#include <tgraph/plan/stages/rowwise.hpp>
#include <tgraph/webgpu/families.hpp>

#include <span>

// Which family each op belongs to.
namespace tgraph::webgpu::detail {

template <std::derived_from<pointwise> Op> pointwise_stage family_of(const parameters<Op>& stage) {
  return {printer_of<Op>(), stage.inputs, stage.y, stage.size};
}

template <std::derived_from<makes_rows> Op> rowwise_stage family_of(const parameters<Op>& stage) {
  rows_printer compute = nullptr;
  if constexpr (prints_rows<Op>) compute = printed_rows<Op>::print;
  return {compute, stage.shapes, stage.inputs, stage.result, stage.y};
}

template <std::derived_from<ops::projection> Op> projection_stage family_of(const parameters<Op>& stage) {
  projection_stage whole{stage.input};
  const auto add = [&]<class Branch>() {
    using table = typename parameters<Op>::branches;
    const int index = static_cast<int>(whole.branches.size());
    whole.branches.push_back({printer_of<typename Branch::epilogue>(),
                              {stage.matrices + table::first_matrix(index), Branch::matrices},
                              {stage.extras + table::first_extra(index), Branch::extras},
                              stage.outputs[index]});
  };
  [&]<class... Branch>(type_list<Branch...> /*all*/) {
    (add.template operator()<Branch>(), ...);
  }(typename Op::branches{});
  return whole;
}

template <std::derived_from<ops::expert_projection> Op> projection_stage family_of(const parameters<Op>& stage) {
  projection_stage whole = family_of(stage.dense);
  whole.choice = &stage.choice;
  return whole;
}

template <class Step>
concept known_step =
    std::same_as<Step, ops::rms_norm> || std::same_as<Step, ops::leading_rms_norm> ||
    (std::derived_from<Step, ops::any_rope> && sizeof(step_parameters<Step>) == sizeof(step_parameters<ops::any_rope>));

template <known_step... Step> void list_steps(const step_list<Step...>& steps, std::vector<head_step>& to) {
  if constexpr (sizeof...(Step) > 0) {
    to.emplace_back(steps.first);
    list_steps(steps.rest, to);
  }
}

template <known_step... Step>
heads_stage heads_of(const head_source<Step...>& source, std::variant<output_view, cache_view> to = {}) {
  heads_stage heads{source.shape, source.x, {}, to};
  list_steps(source.steps, heads.steps);
  return heads;
}

template <std::derived_from<ops::any_rope> Op>
  requires known_step<Op>
heads_stage family_of(const parameters<Op>& stage) {
  return heads_of(stage.source, stage.y);
}

template <known_step... Step> heads_stage family_of(const parameters<ops::store<Step...>>& stage) {
  heads_stage heads = heads_of(stage.source, stage.cache);
  heads.rotation = stage.cache.rotation;
  return heads;
}

template <class Cache, class Visible, known_step... Step>
attention_stage family_of(const parameters<ops::attention_of<Cache, Visible, Step...>>& stage) {
  return {stage.core, heads_of(stage.queries)};
}

template <class Attention, class KeyStore, class ValueStore>
attention_stage family_of(const parameters<ops::self_attention<Attention, KeyStore, ValueStore>>& stage) {
  attention_stage whole{stage.core, heads_of(stage.queries), {family_of(stage.key)}};
  if constexpr (!std::same_as<ValueStore, ops::no_store>) whole.stores.push_back(family_of(stage.value));
  return whole;
}

template <ops::convolves Op> convolution_stage family_of(const parameters<Op>& stage) {
  return {stage, printer_of<typename Op::activation_type>()};
}

/// Adds a stage's dispatches. Null for an op that has no shader.
using stage_kind = void (*)(const stage_operands& operands, schedule& to);

template <operation Op> constexpr stage_kind kind_of() {
  if constexpr (requires(const parameters<Op>& stage) { family_of(stage); }) {
    return [](const stage_operands& operands, schedule& to) { write(to, family_of(parameters<Op>(operands))); };
  } else if constexpr (requires(const parameters<Op>& stage, schedule& to) { write(to, stage); }) {
    return [](const stage_operands& operands, schedule& to) { write(to, parameters<Op>(operands)); };
  } else {
    return nullptr;
  }
}

template <class Stages> inline constexpr stage_kind kinds_of[1] = {};
template <operation... Op> inline constexpr stage_kind kinds_of<type_list<Op...>>[sizeof...(Op)] = {kind_of<Op>()...};

/// A `program` with its types erased.
struct compiled_program {
  std::span<const graph_view> graphs;
  const stage_kind* kinds;
};

template <class Program>
inline constexpr compiled_program compiled{Program::graphs, kinds_of<typename Program::stages>};

}  // namespace tgraph::webgpu::detail
