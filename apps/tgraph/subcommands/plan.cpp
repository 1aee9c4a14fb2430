
#include <algorithm>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "spelling.hpp"

namespace cli {
namespace {

using section = std::span<const tgraph::stage_report>;

std::vector<section> sections_of(const tgraph::plan_report& report) {
  std::vector<section> sections;
  for (section rest = report.stages; !rest.empty(); rest = rest.subspan(sections.back().size())) {
    std::size_t length = 1;
    while (length < rest.size() && rest[length].section == rest.front().section) ++length;
    sections.push_back(rest.first(length));
  }
  std::erase_if(sections, [](section stages) { return stages.front().repeats == 0; });
  return sections;
}

std::string title(section stages) {
  const tgraph::stage_report& first = stages.front();
  return first.section.ends_with("layer") ? first.section + " x " + std::to_string(first.repeats) : first.section;
}

std::string duration(const tgraph::stage_report& stage) {
  const std::string whole = fixed(stage.microseconds, 2) + " us";
  return stage.waiting_microseconds > 0
             ? whole + ", of which " + fixed(stage.waiting_microseconds, 2) + " for its input"
             : whole;
}

tgraph::plan_report profile(const arguments& arguments) {
  tgraph::model model = load_to_fit(arguments, arguments.bench.depth + arguments.step_tokens, 0);
  tgraph::sequence sequence = model.start();
  if (arguments.bench.depth > 0) sequence.feed(std::vector<tgraph::token>(arguments.bench.depth));
  return sequence.profile(arguments.step_tokens);
}

std::string sizes(const tgraph::memory_report& memory) {
  return mebibytes(memory.total()) + ": weights " + mebibytes(memory.weights) + ", cache " + mebibytes(memory.cache) +
         ", work space " + mebibytes(memory.work_space) +
         (memory.host_weights > 0 ? "; in host memory, experts " + mebibytes(memory.host_weights) : "");
}

/// Rounding moves the cuts from layer to layer, so a layer's tensor shows its first slice, and the range of all.
void list_slices(std::ostream& out, const tgraph::rank_report& rank) {
  std::map<std::string, std::vector<const tgraph::slice_report*>> by_name;
  for (const tgraph::slice_report& slice : rank.slices)
    by_name[slice.tensor.substr(slice.tensor.starts_with("blk.") ? slice.tensor.find('.', 4) + 1 : 0)].push_back(
        &slice);
  for (const auto& [name, slices] : by_name) {
    const tgraph::slice_report& first = *slices.front();
    out << "  " << first.tensor << ": " << first.count << " of " << first.whole
        << (first.is_of_columns    ? " columns"
            : first.is_of_matrices ? " matrices"
                                   : " rows")
        << ", from " << first.first;
    if (first.segments > 1) out << ", in each of " << first.segments << " segments";
    const auto [least, most] = std::ranges::minmax(slices, {}, &tgraph::slice_report::count);
    if (least->count < most->count) out << "; " << least->count << " to " << most->count << " over the layers";
    out << '\n';
  }
}

std::string as_text(const tgraph::plan_report& report) {
  const tgraph::model_info& model = report.model;

  std::ostringstream out;
  out << "model    " << model.architecture << ", " << counted(model.layers, "layer") << ", vocabulary "
      << model.vocabulary << '\n';
  out << "runs on  " << placement(model) << ", context " << model.context << ", batch " << model.batch << '\n';
  out << "memory   " << sizes(report.memory) << '\n';
  if (const tgraph::step_estimate& guess = report.estimate; guess.microseconds > 0) {
    out << "estimate " << fixed(guess.tokens_per_second(), 0) << " tokens a second, not measured: from "
        << mebibytes(static_cast<std::size_t>(guess.bytes)) << " a token";
    if (guess.exchanges > 0)
      out << ", and " << counted(guess.exchanges, "exchange") << " of " << guess.link_microseconds
          << " us, as over NVLink";
    out << '\n';
  }
  for (const std::string& reason : model.fallbacks) out << "fallback " << reason << '\n';
  for (const tgraph::run_report& run : report.runs)
    out << "run      " << run.lowering << ", " << counted(run.stages, "stage") << " from " << run.start
        << (run.reason.empty() ? "" : ": " + run.reason) << '\n';
  for (const tgraph::rank_report& rank : report.ranks) {
    out << "\nrank " << rank.rank
        << (rank.gpu < 0 ? (model.cpu_layers > 0 ? " on the CPU" : "") : " on GPU " + std::to_string(rank.gpu))
        << ", layers " << rank.first_layer << " to " << rank.first_layer + rank.layers - 1 << ", " << sizes(rank.memory)
        << '\n';
    list_slices(out, rank);
  }
  for (const section stages : sections_of(report)) {
    out << '\n' << title(stages) << '\n';
    for (const tgraph::stage_report& stage : stages) {
      out << "  " << stage.name << '\n';
      if (stage.microseconds > 0) out << "      takes   " << duration(stage) << '\n';
      if (stage.shared_bytes > 0) out << "      needs   " << stage.shared_bytes << " bytes of shared memory\n";
      if (stage.fused.size() > 1) out << "      fuses   " << joined(stage.fused, ", ") << '\n';
      out << "      reads   " << joined(stage.inputs, ", ") << '\n';
      out << "      writes  " << joined(stage.outputs, ", ") << '\n';
    }
  }
  return out.str();
}

/// Stages are boxes. What a section reads from outside, such as a weight, is plain text.
void draw(std::ostream& out, section stages) {
  const std::string prefix = stages.front().section + ':';
  std::map<std::string, std::string> writers;
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const tgraph::stage_report& stage = stages[index];
    const std::string node = literal(prefix + std::to_string(index));
    const std::string fused = stage.fused.size() > 1 ? "\n(" + joined(stage.fused, ", ") + ')' : "";
    out << "    " << node << " [shape=box, label=" << literal(stage.name + fused) << "];\n";
    for (const std::string& input : stage.inputs) {
      if (const auto writer = writers.find(input); writer != writers.end()) {
        out << "    " << writer->second << " -> " << node << " [label=" << literal(input) << "];\n";
      } else {
        const std::string source = literal(prefix + input);
        out << "    " << source << " [shape=plaintext, label=" << literal(input) << "];\n";
        out << "    " << source << " -> " << node << ";\n";
      }
    }
    for (const std::string& output : stage.outputs) writers[output] = node;
  }
}

std::string as_dot(const tgraph::plan_report& report) {
  std::ostringstream out;
  out << "digraph " << literal(report.model.architecture) << " {\n";
  for (const section stages : sections_of(report)) {
    out << "  subgraph " << literal("cluster_" + stages.front().section) << " {\n";
    out << "    label=" << literal(title(stages)) << ";\n";
    draw(out, stages);
    out << "  }\n";
  }
  out << "}\n";
  return out.str();
}

}  // namespace

void plan(const arguments& arguments) {
  const auto describe = [&](const tgraph::checkpoint& file) {
    return tgraph::describe(arguments.architectures, file, with_longest_context(arguments, file));
  };
  tgraph::plan_report report = arguments.profile ? profile(arguments) : describe(open_file(arguments));
  if (!arguments.profile) note_shared_gpus(report);
  if (arguments.step_tokens > 16) report.stages = report.prompt_stages;
  print(arguments.dot ? as_dot(report) : as_text(report));
}

}  // namespace cli
