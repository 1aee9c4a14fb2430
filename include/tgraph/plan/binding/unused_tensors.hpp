#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/adapter_tensors.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/checks.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

// A tensor that nothing reads means that the file holds another model than the one that would run.
namespace tgraph::detail {

/// The full names of the tensors and settings that a model's graphs read.
using used_names = std::set<std::string, std::less<>>;

/// Whether the text model's results do not depend on it.
inline bool is_separate_part(std::string_view name) {
  // Towers for images and sound, their projectors, and a prediction head under its name in folders.
  for (const char* start : {"v.", "a.", "mm.", "mtp."})
    if (name.starts_with(start)) return true;
  return name.ends_with(".input_scale");  // For kernels that round their inputs to 4 or 8 bits with a fixed step.
}

/// Whether it is the bias or the scale of a weight that is used.
inline bool modifies_used_weight(std::string_view name, const used_names& used) {
  return (name.ends_with(".bias") || name.ends_with(".scale")) &&
         used.contains(concatenate(name.substr(0, name.rfind('.')), ".weight"));
}

/// A model that is not meant to use the whole file may leave out weights, but not their biases or scales.
inline void refuse_unused_tensors(const checkpoint& file, const used_names& used, bool uses_whole_file) {
  // A `prepare` may have given a tensor a second name.
  std::set<std::pair<const std::uint8_t*, std::size_t>> used_bytes;
  for (const auto& [name, tensor] : file.tensors)
    if (used.contains(name)) used_bytes.emplace(tensor.bytes.data(), tensor.bytes.size());

  for (const auto& [name, tensor] : file.tensors) {
    if (used_bytes.contains({tensor.bytes.data(), tensor.bytes.size()})) continue;
    if (tensor.is_optional || is_separate_part(name)) continue;
    require(!is_of_adapter(name), error_kind::bad_file, file.source, ": the adapter's tensor ", in_quotes(name),
            " is not for the matrix of a plain matmul in this model, or lacks the rest of its adapter");
    const bool is_modifier = modifies_used_weight(name, used);
    if (!uses_whole_file && !is_modifier) continue;
    fail(error_kind::bad_file, file.source, ": the tensor ", in_quotes(name),
         is_modifier && name.ends_with(".scale")
             ? " is not supported: a scale must be one value, for a matrix that is not of experts"
             : concatenate(" has no place in the ", in_quotes(file.text("general.architecture")),
                           " model that the file describes"));
  }
}

}  // namespace tgraph::detail
