#pragma once

#include <tgraph/graph/interface.hpp>
#include <tgraph/plan/bound_model.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

// A step as plain data, between the typed graph and the back ends. It holds no address and no op type.
namespace tgraph::detail {

/// The buffers that every plan has. One for each of the model's matrices follows them.
enum buffer_number : int {
  constants_buffer,
  cache_buffer,
  activations_buffer,
  logits_buffer,
  hidden_buffer,
  taps_buffer,
  fed_buffer,
  embedding_rows_buffer,
  last_pick_buffer,
  expert_cache_buffer,
  first_matrix_buffer,
};

struct ref {
  int buffer = none;
  std::size_t offset = 0;  ///< In bytes.
};

/// An operand or a result of a stage.
struct stage_operand : bound_value {
  operand_name key;
  ref data{};  ///< The start of the whole value, of which this may be a view.
  ref bias{};
  int token_stride = 0;  ///< In floats. 0 for what is the same for every token.
  format_id format{};    ///< Of a matrix.

  /// Whether a stage writes it and later stages read it.
  bool is_activation() const { return data.buffer == activations_buffer; }
};

struct stage {
  int kind;  ///< Its op's place in `program::stages`, and in each back end's table of bodies.
  const char* name;
  std::string section;  ///< Such as "layer 3".
  int most_tokens;
  bool is_in_head;
  bool joins_ranks;
  bool projects;
  std::vector<stage_operand> operands{};
  std::vector<stage_operand> results{};
  bool feeds_only_next = false;  ///< It has one result, which is one operand of the next stage and of no other.
};

/// Consecutive stages that run in one way.
struct run {
  lowering how;
  int first;
  int end;
  std::string reason{};  ///< Why it is not persistent.
};

struct plan {
  std::vector<stage> stages;
  std::vector<run> runs;  ///< A GPU's back end cuts them.
  std::size_t activation_bytes = 0;
  stage_operand head_input{};
};

/// Whether an activation may lie where a dead one did.
enum class memory_reuse { allowed, never };

/// Plans a step of up to `tokens`. It comes after fusion, so a fused value takes no room.
TGRAPH_COMPILED_ONCE plan make_plan(const bound_model& model, std::span<const graph_view> graphs, int tokens,
                                    memory_reuse reuse);

}  // namespace tgraph::detail

#ifndef TGRAPH_WITH_RUNTIME
#include <tgraph/plan/plan.ipp>
#endif
