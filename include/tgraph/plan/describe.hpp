#pragma once

#include <tgraph/plan/bound_model.hpp>
#include <tgraph/plan/report.hpp>

#include <span>
#include <string>
#include <vector>

namespace tgraph::detail {

inline void list_traced_ops(const graph_view& graph, int id, std::vector<bool>& is_part) {
  is_part[id] = graph.nodes[id].parts.size == 0;
  for (const int part : graph.nodes[id].parts) list_traced_ops(graph, part, is_part);
}

/// Literals are left out. A view goes by the name of what it looks at.
inline void add_value_name(const graph_view& graph, int value, std::vector<std::string>& names) {
  while (graph.slots[value].producer != none && graph.ops[graph.slots[value].producer].reinterprets)
    value = graph.nodes[graph.slots[value].producer].inputs[0];
  const slot& found = graph.slots[value];
  const std::string name = found.role == role::activation ? concatenate("%", value) : found.name;
  for (const std::string& known : names)
    if (known == name) return;
  if (!name.empty()) names.push_back(name);
}

inline stage_report describe_stage(const graph_view& graph, int id, int repeats) {
  stage_report report{section_name(graph), repeats, graph.ops[id].name, {}, {}, {}};
  std::vector<bool> is_part(graph.nodes.size());
  list_traced_ops(graph, id, is_part);
  for (std::size_t part = 0; part < is_part.size(); ++part)
    if (is_part[part]) report.fused.push_back(graph.ops[part].name);
  for (const int value : graph.nodes[id].inputs) add_value_name(graph, value, report.inputs);
  for (const int value : graph.nodes[id].outputs) add_value_name(graph, value, report.outputs);
  return report;
}

inline std::vector<stage_report> describe_stages(const bound_model& model, std::span<const graph_view> graphs) {
  std::vector<stage_report> stages;
  for (const graph_view& graph : graphs) {
    int repeats = 0;
    for (const bound_section& section : model.sections) repeats += &graphs[section.graph] == &graph ? 1 : 0;
    // Stages are found by their places here, so only the last can be left out.
    const bool is_last = &graph == &graphs.back() || (&graph)[1].section == adapter_section;
    if (model.adapters.empty() &&
        (graph.section == adapter_section || (graph.section == tap_section && repeats == 0 && is_last)))
      break;
    if (graph.section == adapter_section) repeats = static_cast<int>(model.adapters.size());
    for (const int id : graph.order)
      if (!graph.ops[id].reinterprets) stages.push_back(describe_stage(graph, id, repeats));
  }
  return stages;
}

}  // namespace tgraph::detail
