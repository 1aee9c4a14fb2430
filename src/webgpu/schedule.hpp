#pragma once

#include <tgraph/plan/report.hpp>
#include <tgraph/webgpu/stage_kind.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "webgpu/adapter.hpp"
#include "webgpu/weights/matrix_piece.hpp"

namespace tgraph::webgpu::detail {

/// The buffers that follow a plan's own. Then come one for each layer's cache, and one for each piece of a matrix.
enum own_buffer : int {
  step_buffer = first_matrix_buffer,
  inputs_buffer,    ///< What one dispatch of a stage prepares for the next.
  partials_buffer,  ///< What one leaves for the next to add up.
  sorting_buffer,
  samples_buffer,
  shortlists_buffer,
  first_extent_buffer,
};

/// A browser's default limits.
inline constexpr int most_bindings = 8;
inline constexpr int most_workgroups = 65535;

/// All that decides a dispatch's workgroups.
struct step_size {
  int tokens;  ///< That its stage sees.
  int depth;   ///< A power of two that no sequence is longer than.

  bool is_short() const { return tokens <= most_decode_tokens; }
};

/// None is 0 unless the step has no use for the dispatch.
struct grid {
  int x = 1;
  int y = 1;
  int z = 1;
};
using grid_rule = std::function<grid(step_size)>;

struct binding {
  int buffer;
  bool is_written = false;
};

struct dispatch {
  const std::string* source;  ///< Layers share it, as what differs among them is in the arguments.
  std::vector<binding> bindings;
  std::vector<std::uint32_t> arguments;
  grid_rule workgroups;
  int kind;  ///< Of its stage, or `none`.
  bool is_in_head;
};

/// A model's dispatches and the buffers that they need, before anything is on a device. A view's pointer here is only
/// a buffer's number and an offset.
class schedule {
 public:
  schedule(bound_model bound, const compiled_program& code, adapter_facts adapter);
  schedule(const schedule&) = delete;
  schedule& operator=(const schedule&) = delete;
  ~schedule() = default;

  /// In floats or words, with a cache in its layer's buffer.
  ref place_of(const void* pointer) const;
  template <class T> static T* start_of(int buffer) {
    return pointer_to<T>(std::uintptr_t{1} * (buffer + 1) << offset_bits);
  }

  template <class T> const T* on_host(const T* constant) const {
    return reinterpret_cast<const T*>(&model.constants[4 * place_of(constant).offset]);
  }

  /// Gives its place among the constants, in words.
  std::size_t add_constants(const std::vector<std::uint32_t>& words);

  void reserve(int buffer, std::size_t bytes) { buffer_bytes[buffer] = greater(buffer_bytes[buffer], bytes); }

  /// The one that has this row.
  matrix_piece piece_of(const matrix_view& matrix, int row);

  void add(std::string source, std::vector<binding> bindings, std::vector<std::uint32_t> arguments,
           grid_rule workgroups);

  /// Throws unless the op of the stage that is being written can run.
  void require_of_op(bool condition, std::string_view otherwise) const;

  int most_tokens() const { return stage_->most_tokens; }
  bool is_in_head() const { return stage_->is_in_head; }
  step_size largest_step() const;

  /// In the step's buffer, in words. The header and the rows come before them.
  std::size_t first_page_table() const;

  bound_model model;
  compiled_program program;
  adapter_facts adapter;
  std::vector<std::size_t> buffer_bytes;
  std::vector<matrix_piece> pieces;
  std::vector<dispatch> dispatches;  ///< The last makes the shortlists.
  plan_report report;

 private:
  static constexpr int offset_bits = 44;

  void size_buffers(const plan& planned);
  void write_stages(const plan& planned, const stage_kind* kinds);

  const stage* stage_ = nullptr;
  std::set<std::string> sources_;
  std::map<std::vector<std::uint32_t>, std::size_t> added_constants_;
};

/// Moves the rows whose logits are wanted to the front, so that the head sees no others.
void keep_only_outputs(schedule& to, const stage_operand& head_input);

}  // namespace tgraph::webgpu::detail
