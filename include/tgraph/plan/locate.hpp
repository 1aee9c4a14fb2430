#pragma once

#include <tgraph/plan/plan.hpp>

namespace tgraph::detail {

/// Says which buffer has a value. An activation gets its offset later.
inline stage_operand locate(const bound_model& model, const bound_value& value, operand_name key) {
  stage_operand found{value, key};
  if (value.matrix != none) {
    found.data = {first_matrix_buffer + value.matrix};
    found.format = model.matrices[value.matrix].format;
    if (value.offset != absent) found.bias = {constants_buffer, value.offset};
  } else if (value.activation == none) {
    found.data = {constants_buffer, value.offset};
    if (value.extent != none) found.data = {cache_buffer, model.cache.extents[value.extent].offset};
  } else if (const tap_info* tap = model.find_tap(value.activation)) {
    found.data = {taps_buffer, tap->offset * sizeof(float)};
    found.token_stride = model.info.tap_size;
  } else if (value.activation == model.logits || value.activation == model.hidden) {
    found.data = {value.activation == model.logits ? logits_buffer : hidden_buffer};
    found.token_stride = model.activation_sizes[value.activation];
  } else {
    found.data = {activations_buffer};
    found.token_stride = round_up(model.activation_sizes[value.activation], 4);  // For loads of 16 bytes.
  }
  return found;
}

}  // namespace tgraph::detail
