#pragma once

#include <tgraph/plan/locate.hpp>

#include <span>
#include <utility>
#include <vector>

namespace tgraph::detail {

/// Puts the stages of `adapt` before a projection, once for each of its matrices that has adapters, and hands it their
/// results. Which matrices those are is known only at load, so a model's own graph and fusions stay as they are.
class adapter_stages {
 public:
  adapter_stages(const bound_model& model, std::span<const graph_view> graphs)
      : model_(model), graph_(graphs.back()), activations_(static_cast<int>(model.activation_sizes.size())) {
    for (const graph_view& graph : graphs.first(graphs.size() - 1))
      for (const int id : graph.order) first_kind_ += graph.ops[id].reinterprets ? 0 : 1;
  }

  /// The model's, and those that were added.
  int activations() const { return activations_; }

  void add_before(stage& projection, std::vector<stage>& stages) {
    std::vector<stage_operand> addends;
    for (const stage_operand& matrix : projection.operands) {
      if (matrix.adapter == none) continue;
      const bound_adapter& adapter = model_.adapters[matrix.adapter];
      bound_value place;
      place.number = cache_sizes(model_.info).scales_place;
      const stage_operand reduced = new_activation(adapter.a.shape.rows);
      stages.push_back(make(
          0, projection,
          {own(projection, "x"), own(projection, "gain"), own(projection, "epsilon"), locate(model_, adapter.a, {})},
          reduced));
      stage_operand& addend = addends.emplace_back(new_activation(matrix.shape.rows));
      stages.push_back(make(1, projection,
                            {reduced, locate(model_, adapter.b, {}), locate(model_, adapter.owners, {}), {place, {}}},
                            addend));
      addend.key = {"addend", matrix.key.index};
    }
    projection.operands.insert(projection.operands.end(), addends.begin(), addends.end());
  }

 private:
  /// One that the projection lacks is in no buffer, and so is null.
  static stage_operand own(const stage& projection, operand_name key) {
    for (const stage_operand& each : projection.operands)
      if (each.key == key) return each;
    return {};
  }

  stage_operand new_activation(int size) {
    stage_operand made{};
    made.shape = {size};
    made.activation = activations_++;
    made.data = {activations_buffer};
    made.token_stride = round_up(size, 4);
    return made;
  }

  stage make(int index, const stage& projection, std::vector<stage_operand> operands, stage_operand result) const {
    const op_facts& op = graph_.ops[graph_.order[index]];
    for (int i = 0; i < std::ssize(operands); ++i) operands[i].key = op.interface->operands[i];
    result.key = op.interface->results[0];
    return {first_kind_ + index,   op.name, projection.section, projection.most_tokens,
            projection.is_in_head, false,   op.projects,        std::move(operands),
            {std::move(result)}};
  }

  const bound_model& model_;
  const graph_view& graph_;
  int activations_;
  int first_kind_ = 0;
};

}  // namespace tgraph::detail
