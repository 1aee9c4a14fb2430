#pragma once

#include <tgraph/plan/adapter_stages.hpp>
#include <tgraph/plan/locate.hpp>

#include <algorithm>
#include <utility>

namespace tgraph::detail {

/// Where each activation is in their buffer. No stage writes over what it or a later one reads.
class activation_layout {
 public:
  activation_layout(std::span<const stage> stages, std::size_t activations, memory_reuse reuse)
      : offsets_(activations) {
    std::vector<std::size_t> last_reader(activations);
    for (std::size_t index = 0; index < stages.size(); ++index)
      for (const stage_operand& input : stages[index].operands)
        if (input.is_activation()) last_reader[input.activation] = index;

    for (std::size_t index = 0; index < stages.size(); ++index) {
      std::erase_if(live_, [index](const extent& each) { return each.last_stage < index; });
      for (const stage_operand& result : stages[index].results) {
        if (!result.is_activation()) continue;
        const std::size_t size = round_up(sizeof(float) * stages[index].most_tokens * result.token_stride, 128);
        const std::size_t offset = offsets_[result.activation] =
            reuse == memory_reuse::never ? bytes_ : first_fit(size);
        live_.push_back({offset, offset + size, greater(index, last_reader[result.activation])});
        bytes_ = greater(bytes_, offset + size);
      }
    }
  }

  std::size_t offset_of(int activation) const { return offsets_[activation]; }
  std::size_t bytes() const { return bytes_; }

 private:
  struct extent {
    std::size_t begin;
    std::size_t end;
    std::size_t last_stage;
  };

  std::size_t first_fit(std::size_t size) const {
    std::size_t offset = 0;
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (const extent& other : live_) {
        if (offset >= other.end || other.begin >= offset + size) continue;
        offset = other.end;
        has_moved = true;
      }
    }
    return offset;
  }

  std::vector<std::size_t> offsets_;
  std::vector<extent> live_;
  std::size_t bytes_ = 0;
};

inline stage make_stage(const bound_model& model, const bound_section& section, const graph_view& graph, int id,
                        int kind, int tokens) {
  const op_facts& op = graph.ops[id];
  const bool is_in_head = section.kind == head_section || section.layer >= model.first_block_layer;
  stage made{kind,
             op.name,
             section.layer != none ? concatenate("layer ", section.layer) : section_name(graph),
             is_in_head ? lesser(tokens, model.info.logit_rows) : tokens,
             is_in_head,
             op.joins_ranks,
             op.projects};
  for (const int value : graph.nodes[id].inputs)
    made.operands.push_back(
        locate(model, section.values[value], op.interface->operands[static_cast<int>(made.operands.size())]));
  for (const int value : graph.nodes[id].outputs)
    if (section.values[value].activation != none)
      made.results.push_back(
          locate(model, section.values[value], op.interface->results[static_cast<int>(made.results.size())]));
  return made;
}

/// A router goes as early as it can, so that the chosen experts' weights arrive while other stages run.
inline void hoist_routers(std::span<stage> stages) {
  const auto feeds = [](const stage& first, const stage& second, std::string_view name) {
    for (const stage_operand& result : first.results)
      for (const stage_operand& input : second.operands)
        if (input.activation == result.activation && (name.empty() || input.key.name == name)) return true;
    return false;
  };
  for (auto router = stages.begin(); router != stages.end(); ++router) {
    const auto routes = [&](const stage& later) { return feeds(*router, later, "logits"); };
    if (!router->projects || std::none_of(router, stages.end(), routes)) continue;
    auto place = router;
    while (place != stages.begin() && !feeds(place[-1], *router, {})) --place;
    std::rotate(place, router, router + 1);
  }
}

inline void mark_single_readers(const bound_model& model, std::span<stage> stages, int activations) {
  std::vector<int> reads(activations);
  for (const stage& each : stages)
    for (const stage_operand& operand : each.operands)
      if (operand.is_activation()) ++reads[operand.activation];
  for (std::size_t index = 0; index + 1 < stages.size(); ++index) {
    stage& own = stages[index];
    if (own.results.size() != 1 || !own.results[0].is_activation()) continue;
    const int result = own.results[0].activation;
    for (const stage_operand& operand : stages[index + 1].operands)
      own.feeds_only_next |= operand.activation == result && reads[result] == 1 && result != model.head_input;
  }
}

TGRAPH_COMPILED_ONCE plan make_plan(const bound_model& model, std::span<const graph_view> graphs, int tokens,
                                    memory_reuse reuse) {
  plan made;
  for (const bound_section& section : model.sections) {
    const std::size_t first = made.stages.size();
    int kind = 0;
    for (int graph = 0; graph <= section.graph; ++graph)
      for (const int id : graphs[graph].order) {
        if (graphs[graph].ops[id].reinterprets) continue;
        if (graph == section.graph) made.stages.push_back(make_stage(model, section, graphs[graph], id, kind, tokens));
        ++kind;
      }
    hoist_routers(std::span(made.stages).subspan(first));
  }

  adapter_stages adapters(model, graphs);
  for (stage& each : std::exchange(made.stages, {})) {
    adapters.add_before(each, made.stages);
    made.stages.push_back(std::move(each));
  }
  mark_single_readers(model, made.stages, adapters.activations());
  const activation_layout layout(made.stages, adapters.activations(), reuse);
  made.activation_bytes = layout.bytes();
  for (stage& each : made.stages)
    for (std::vector<stage_operand>* values : {&each.operands, &each.results})
      for (stage_operand& value : *values) {
        if (value.is_activation()) value.data.offset = layout.offset_of(value.activation);
        if (value.activation == model.head_input) made.head_input = value;
      }
  return made;
}

}  // namespace tgraph::detail
