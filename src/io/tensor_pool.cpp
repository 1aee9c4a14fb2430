#include "tensor_pool.hpp"

#include "safetensors.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/formats/quantize.hpp>
#include <tgraph/formats/supported.hpp>

#include <algorithm>
#include <array>
#include <cstddef>

namespace tgraph::detail {
namespace {

using extents = decltype(stored_tensor::extents);

/// Early BERTs have other endings for a norm's tensors, which transformers changes too.
std::string with_usual_ending(std::string_view name) {
  const std::string_view stem = name.substr(0, name.rfind('.'));
  if (name.ends_with("LayerNorm.gamma")) return concatenate(stem, ".weight");
  return name.ends_with("LayerNorm.beta") ? concatenate(stem, ".bias") : std::string(name);
}

std::string shape_text(const extents& sizes) {
  std::string text;
  for (std::size_t axis = sizes.size() - 1; axis > 0; --axis)
    if (!text.empty() || sizes[axis] != 1) text += concatenate(sizes[axis], ", ");
  return concatenate("[", text, sizes[0], "]");
}

std::vector<float> widened(const stored_tensor& tensor) {
  std::vector<float> values(static_cast<std::size_t>(tensor.columns() * tensor.rows()));
  using unpacked_formats = formats::format_list<formats::q8_0, formats::q4_0, formats::q4_1>;
  const bool is_unpacked = unpacked_formats::visit(tensor.format, [&]<class Format>(Format) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] =
          formats::value_in_row<Format>(tensor.row(i / tensor.columns()), static_cast<int>(i % tensor.columns()));
  });
  if (!is_unpacked) widen_floats(tensor.format, tensor.bytes.data(), values);
  return values;
}

}  // namespace

std::string_view without_wrappers(std::string_view name) {
  constexpr std::string_view wrappers[] = {"model.", "language_model.", "bert.", "roberta.", "transformer."};
  while (std::ranges::any_of(wrappers, [&](std::string_view start) { return name.starts_with(start); }))
    name.remove_prefix(name.find('.') + 1);
  return name;
}

bool is_text_tensor(std::string_view name, std::span<const std::string> ignored) {
  name = without_wrappers(name);
  if (std::ranges::any_of(ignored, [&](std::string_view start) { return name.starts_with(start); })) return false;
  return !name.starts_with("vision_tower.") && !name.starts_with("multi_modal_projector.") &&
         !name.starts_with("visual.") && !name.ends_with("rotary_emb.inv_freq");
}

tensor_pool::tensor_pool(const checkpoint& stored) : source_(stored.source) {
  for (const auto& [full_name, tensor] : stored.tensors) {
    const std::string name = with_usual_ending(without_wrappers(full_name));
    if (!remaining_.emplace(name, tensor).second) fail(source_, ": tensor ", in_quotes(name), " appears twice");
  }
}

stored_tensor tensor_pool::take(const std::string& name) {
  const auto entry = remaining_.extract(name);
  require(!entry.empty(), source_, ": tensor \"", name, "\" is missing, though config.json calls for it");
  return entry.mapped();
}

stored_tensor tensor_pool::take(const std::string& name, std::initializer_list<std::int64_t> shape) {
  const stored_tensor tensor = take(name);
  extents wanted{1, 1, 1, 1};
  std::ranges::reverse_copy(shape, wanted.begin());
  if (tensor.extents != wanted)
    fail(source_, ": tensor \"", name, "\" has the shape ", shape_text(tensor.extents), ", but config.json calls for ",
         shape_text(wanted));
  return tensor;
}

stored_tensor tensor_pool::take_bytes(const std::string& name, std::initializer_list<std::int64_t> shape) {
  const stored_tensor tensor = take(name, shape);
  require(tensor.format == byte_format, source_, ": tensor \"", name, "\" should have the dtype U8");
  return tensor;
}

std::vector<float> tensor_pool::take_vector(const std::string& name) {
  const stored_tensor tensor = take(name);
  require(tensor.rows() == 1, source_, ": tensor \"", name, "\" should be a vector");
  return widened(tensor);
}

std::vector<float> tensor_pool::take_floats(const std::string& name, std::initializer_list<std::int64_t> shape) {
  return widened(take(name, shape));
}

void tensor_pool::reject_leftovers(std::string_view model_type) const {
  for (const auto& [name, tensor] : remaining_)
    if (!tensor.is_optional)
      fail(source_, ": tensor ", in_quotes(name), " has no place in the ", model_type,
           " model that config.json describes");
}

}  // namespace tgraph::detail
