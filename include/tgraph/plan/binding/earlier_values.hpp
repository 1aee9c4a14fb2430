#pragma once

#include <tgraph/formats/settings.hpp>
#include <tgraph/plan/bound_model.hpp>

#include <span>
#include <string_view>

// The caches and the values that a layer takes from earlier ones.
namespace tgraph::detail {

/// The layer that a slot names, or `none`.
inline int owner_of(const slot& leaf, const checkpoint& file, int layer) {
  if (*leaf.owner == 0) return none;
  const settings known(file, greater(layer, 0));
  const operand named{concatenate(file.source, ": ", known.full_key(leaf.owner)), {}, known.number(leaf.owner)};
  return named.whole_number(0, layer != none ? layer : known.layers() - 1);
}

inline bound_value find_earlier(const bound_model& model, std::span<const graph_view> graphs, const slot& wanted,
                                int owner, std::string_view source) {
  for (auto section = model.sections.rbegin(); section != model.sections.rend(); ++section) {
    const std::span<const slot> slots = graphs[section->graph].slots;
    for (std::size_t id = 0; id < slots.size() && (owner == none || section->layer == owner); ++id)
      if (slots[id].role == wanted.role && std::string_view(slots[id].name) == wanted.name &&
          (wanted.role == role::cache || slots[id].producer != none))
        return section->values[id];
  }
  require(model.sections.empty() || model.sections[0].kind != receive_section, error_kind::bad_argument, source,
          ": the model cannot be split by layers, as they share \"", wanted.name, "\"; split it by tensors");
  fail(source, ": \"", wanted.name, "\" is not among the ", wanted.role == role::cache ? "caches" : "results", " of ",
       owner == none ? "the earlier layers" : concatenate("layer ", owner));
}

}  // namespace tgraph::detail
