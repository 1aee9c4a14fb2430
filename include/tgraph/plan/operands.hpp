#pragma once

#include <tgraph/plan/plan.hpp>
#include <tgraph/plan/views.hpp>

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

namespace tgraph::detail {

template <class T> TGRAPH_HOST_DEVICE T* pointer_to(std::uintptr_t address) { return reinterpret_cast<T*>(address); }
TGRAPH_HOST_DEVICE std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Where a back end has put each buffer. They start at 0, so that a plan can be sized before anything exists.
class buffer_table {
 public:
  explicit buffer_table(const bound_model& model)
      : starts_(first_matrix_buffer + model.matrices.size()), units_(starts_.size(), 1) {}

  void place(int buffer, std::uintptr_t start) { starts_[buffer] = start; }
  void place(int buffer, const void* start) { place(buffer, address_of(start)); }

  /// See `matrix_copy`.
  void set_unit(int buffer, float unit) { units_[buffer] = unit; }
  float unit_of(ref matrix) const { return units_[matrix.buffer]; }

  template <class T> T* pointer(ref to) const {
    return to.buffer == none ? nullptr : pointer_to<T>(starts_[to.buffer] + to.offset);
  }

 private:
  std::vector<std::uintptr_t> starts_;
  std::vector<float> units_;
};

/// Hands a stage its operands and results as views, by the names in its op's interface.
class stage_operands {
 public:
  stage_operands(const stage& own, const buffer_table& buffers, communicator* peers)
      : stage_(&own), buffers_(&buffers), peers_(peers) {}

  /// Those of one part of a fused op.
  stage_operands within(std::string_view scope) const {
    stage_operands part = *this;
    part.scope_ = scope;
    return part;
  }

  // For ops whose operands are the arguments of a function.
  operand_name operand_at(int place) const { return stage_->operands[place].key; }
  operand_name result_at(int place) const { return stage_->results[place].key; }

  TGRAPH_COMPILED_ONCE const stage_operand& operator[](operand_name name) const;
  TGRAPH_COMPILED_ONCE const stage_operand& result(operand_name name = "y") const;

  TGRAPH_COMPILED_ONCE input_view input(operand_name name) const;
  /// An input whose single row or column is repeated to fill `whole`.
  TGRAPH_COMPILED_ONCE input_view input(operand_name name, shape whole) const;
  TGRAPH_COMPILED_ONCE matrix_view matrix(operand_name name) const;
  TGRAPH_COMPILED_ONCE angles_view angles(operand_name name) const;
  TGRAPH_COMPILED_ONCE cache_view cache(operand_name name) const;
  TGRAPH_COMPILED_ONCE rows_view rows(operand_name name) const;
  TGRAPH_COMPILED_ONCE state_view state(operand_name name) const;
  TGRAPH_COMPILED_ONCE output_view output(operand_name name = "y") const;
  const float* vector(operand_name name) const { return input(name).data; }
  template <class T = float> T number(operand_name name) const { return static_cast<T>((*this)[name].number); }

  template <class T> T* buffer(buffer_number which) const { return buffers_->pointer<T>({which}); }
  communicator* peers() const { return peers_; }

 private:
  TGRAPH_COMPILED_ONCE const stage_operand& find(const std::vector<stage_operand>& among, operand_name name) const;

  const stage* stage_;
  const buffer_table* buffers_;
  communicator* peers_;
  std::string_view scope_;
};

/// A stage's views, for every back end. Each family of ops specialises it.
template <operation Op> struct parameters;

/// What a back end keeps of a stage. It may be copied to a device.
template <class T, class... More>
concept stage_record = std::is_trivially_copyable_v<T> && std::constructible_from<T, const stage_operands&, More...>;

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/plan/operands.ipp>
#endif
