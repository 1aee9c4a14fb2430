#pragma once

#include <tgraph/plan/binding/binding.hpp>
#include <tgraph/plan/program.hpp>

#include <cstdint>

namespace tgraph::detail {

inline bool holds(const checkpoint& file, const stored_tensor& part) {
  const auto address = [](const stored_tensor& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.bytes.data());
  };
  for (const auto& entry : file.tensors)
    if (address(part) - address(entry.second) < entry.second.bytes.size()) return true;
  return false;
}

TGRAPH_COMPILED_ONCE bound_model bind_graphs(std::span<const graph_view> graphs, preparation how,
                                             const checkpoint& file, const options& given, int usual_batch) {
  require(!given.is_split(), "the options ask for a split, which takes load_split in place of load");
  const options wanted = resolve(given, settings(file), usual_batch);
  checkpoint prepared = without_tokenizer(file);
  bound_model bound = prepare_and_bind(prepared, how, wanted, graphs);
  for (const stored_tensor& matrix : bound.matrices) bound.is_in_file.push_back(holds(file, matrix));
  return bound;
}

}  // namespace tgraph::detail
