#pragma once

#include <tgraph/plan/memory_plan.hpp>
#include <tgraph/plan/views.hpp>

#include <cstdint>
#include <vector>

namespace tgraph::detail {

/// Where a back end has put a model. Addresses are numbers, so that a plan can be sized before anything exists.
struct addresses {
  std::vector<std::uintptr_t> matrices;
  std::uintptr_t constants = 0;
  std::uintptr_t caches = 0;
  std::uintptr_t work_space = 0;
  std::uintptr_t logits = 0;
  std::uintptr_t embedding_rows = 0;
  std::uintptr_t fed = 0;
  std::uintptr_t hidden = 0;
  std::uintptr_t taps = 0;
  std::uintptr_t last_pick = 0;
};

template <class T> T* pointer_to(std::uintptr_t address) { return reinterpret_cast<T*>(address); }

/// Hands a stage its operands and results as views, in the order that its op documents. It runs only at load, and
/// inlining it into every stage would only slow the compiler.
class operand_cursor {
 public:
  operand_cursor(const bound_model& model, const stage& stage, const memory_plan& memory, const addresses& where)
      : model_(&model), stage_(&stage), memory_(&memory), where_(&where) {}

  shape next_shape() const { return value(stage_->node->inputs[next_input_]).shape; }
  [[gnu::noinline, gnu::cold]] shape result_shape() const { return value(stage_->node->outputs[result_index()]).shape; }

  share next_share() const { return value(stage_->node->inputs[next_input_]).share; }
  communicator* peers() const { return model_->peers.get(); }

  [[gnu::noinline, gnu::cold]] input_view input() {
    const bound_value& x = take();
    if (x.buffer == none) return {pointer_to<float>(where_->constants + x.offset) + x.part.offset, 0, x.part.layout};
    return {pointer_to<float>(address_of(x.buffer) + x.part.offset * sizeof(float)), stride_of(x.buffer),
            x.part.layout};
  }

  /// An input whose single row or column is repeated to fill `whole`.
  [[gnu::noinline, gnu::cold]] input_view input(shape whole) {
    const shape own = next_shape();
    input_view view = input();
    if (own == whole) return view;
    require(view.layout.is_dense(), "a strided view cannot be repeated; copy it first");
    view.layout = {whole.columns, own.rows == 1 ? 0 : own.columns, own.columns == 1 ? 0 : 1};
    return view;
  }

  const float* vector() { return input().data; }
  const float* const* embedding_rows() const { return pointer_to<const float*>(where_->embedding_rows); }
  const float* fed_vectors() const { return pointer_to<float>(where_->fed); }
  const token* last_pick() const { return pointer_to<token>(where_->last_pick); }
  double number() { return take().number; }

  [[gnu::noinline, gnu::cold]] matrix_view matrix() {
    const bound_value& x = take();
    return {pointer_to<byte>(where_->matrices[x.matrix]),
            x.offset == absent ? nullptr : pointer_to<float>(where_->constants + x.offset),
            x.shape.rows,
            x.shape.columns,
            model_->matrices[x.matrix].format,
            greater(1, static_cast<int>(x.number)),
            x.first_row,
            x.expert_stride,
            x.scale};
  }

  [[gnu::noinline, gnu::cold]] angles_view angles() {
    const bound_value& x = take();
    angles_view view = x.angles;
    view.pairs = pointer_to<rope_pair>(where_->constants + x.offset);
    return view;
  }

  [[gnu::noinline, gnu::cold]] cache_view cache() {
    const bound_value& x = take();
    cache_view view = x.cache;
    view.data = pointer_to<byte>(where_->caches + x.offset);
    return view;
  }

  state_view state() {
    const bound_value& x = take();
    return {pointer_to<float>(where_->caches + x.offset), x.state.size, x.state.slots};
  }

  [[gnu::noinline, gnu::cold]] output_view output() {
    next_output_ = result_index();
    const int buffer = value(stage_->node->outputs[next_output_++]).buffer;
    return {pointer_to<float>(address_of(buffer)), stride_of(buffer), model_->is_result(buffer)};
  }

 private:
  const bound_value& value(int id) const { return stage_->section->values[id]; }
  const bound_value& take() { return value(stage_->node->inputs[next_input_++]); }

  /// Caches that a stage writes are among its outputs, but it gets them as operands.
  int result_index() const {
    int index = next_output_;
    while (value(stage_->node->outputs[index]).buffer == none) ++index;
    return index;
  }

  std::uintptr_t address_of(int buffer) const {
    if (const tap_info* tap = model_->find_tap(buffer)) return where_->taps + tap->offset * sizeof(float);
    if (buffer == model_->hidden_buffer) return where_->hidden;
    return buffer == model_->logits_buffer ? where_->logits : where_->work_space + memory_->offsets[buffer];
  }
  int stride_of(int buffer) const {
    if (model_->find_tap(buffer) != nullptr) return model_->info.tap_size;
    const int size = model_->buffer_sizes[buffer];
    return model_->is_result(buffer) ? size : memory_plan::token_stride(size);
  }

  const bound_model* model_;
  const stage* stage_;
  const memory_plan* memory_;
  const addresses* where_;
  int next_input_ = 0;
  int next_output_ = 0;
};

/// A stage's views, for every back end. Each family of ops specialises it, with a constructor from a cursor.
template <operation Op> struct parameters;

}  // namespace tgraph::detail
