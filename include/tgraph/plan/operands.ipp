#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/plan/operands.hpp>

namespace tgraph::detail {

TGRAPH_COMPILED_ONCE const stage_operand& stage_operands::find(const std::vector<stage_operand>& among,
                                                               operand_name name) const {
  name.scope = scope_;
  for (const stage_operand& each : among)
    if (each.key == name) return each;
  fail("the op \"", stage_->name, "\" has no operand or result \"", name.name, "\" with the index ", name.index);
}

TGRAPH_COMPILED_ONCE const stage_operand& stage_operands::operator[](operand_name name) const {
  return find(stage_->operands, name);
}

TGRAPH_COMPILED_ONCE const stage_operand& stage_operands::result(operand_name name) const {
  return find(stage_->results, name);
}

TGRAPH_COMPILED_ONCE input_view stage_operands::input(operand_name name) const {
  const stage_operand& x = (*this)[name];
  return {buffers_->pointer<float>({x.data.buffer, x.data.offset + x.part.offset * sizeof(float)}), x.token_stride,
          x.part.layout};
}

TGRAPH_COMPILED_ONCE input_view stage_operands::input(operand_name name, shape whole) const {
  const shape own = (*this)[name].shape;
  input_view view = input(name);
  if (own == whole) return view;
  require(view.layout.is_dense(), "a strided view cannot be repeated; copy it first");
  view.layout = {whole.columns, own.rows == 1 ? 0 : own.columns, own.columns == 1 ? 0 : 1};
  return view;
}

TGRAPH_COMPILED_ONCE matrix_view stage_operands::matrix(operand_name name) const {
  const stage_operand& x = (*this)[name];
  return {buffers_->pointer<byte>(x.data),
          buffers_->pointer<float>(x.bias),
          x.shape.rows,
          x.shape.columns,
          x.format,
          greater(1, static_cast<int>(x.number)),
          x.first_row,
          x.expert_stride,
          x.scale * buffers_->unit_of(x.data),
          x.adapter != none ? input({"addend", name.index}).data : nullptr};
}

TGRAPH_COMPILED_ONCE angles_view stage_operands::angles(operand_name name) const {
  const stage_operand& x = (*this)[name];
  angles_view view = x.angles;
  view.pairs = buffers_->pointer<rope_pair>(x.data);
  return view;
}

TGRAPH_COMPILED_ONCE cache_view stage_operands::cache(operand_name name) const {
  const stage_operand& x = (*this)[name];
  cache_view view = x.cache;
  view.data = buffers_->pointer<byte>(x.data);
  return view;
}

TGRAPH_COMPILED_ONCE rows_view stage_operands::rows(operand_name name) const {
  const stage_operand& x = (*this)[name];
  rows_view view = x.rows;
  view.data = buffers_->pointer<byte>(x.data);
  return view;
}

TGRAPH_COMPILED_ONCE state_view stage_operands::state(operand_name name) const {
  const stage_operand& x = (*this)[name];
  return {buffers_->pointer<float>(x.data), x.state.size, x.state.slots};
}

TGRAPH_COMPILED_ONCE output_view stage_operands::output(operand_name name) const {
  const stage_operand& y = result(name);
  return {buffers_->pointer<float>(y.data), y.token_stride, !y.is_activation()};
}

}  // namespace tgraph::detail
