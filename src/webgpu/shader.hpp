#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "webgpu/printing.hpp"
#include "webgpu/schedule.hpp"

namespace tgraph::webgpu::detail {

/// Writes one dispatch. Sizes become constants of its text, and places become arguments, so layers share a pipeline.
///
/// A buffer is bound once however many operands are in it, since WebGPU forbids a second binding of one that is
/// written. A workgroup's memory starts with any values, as wgpu-native does not clear it.
class shader {
 public:
  shader(schedule& to, int threads) : step(to), threads_(threads) {}

  /// Adds declarations.
  template <printable... Part> void add(std::string_view pattern, const Part&... parts) {
    text_ += expand(pattern, parts...);
  }
  void add_once(const std::string& declarations);

  void constant(std::string_view name, int value) { add("const $0 = $1u;\n", name, value); }
  void constant(std::string_view name, float value) { add("const $0 = $1;\n", name, float_literal(value)); }
  void constant(std::string_view name, bool value) { add("const $0 = $1;\n", name, value ? "true" : "false"); }

  /// A loop whose `counter` is a constant in each round, so that arrays stay in registers. A software driver gets a
  /// plain one, as it would take seconds to compile the other.
  std::string repeat(std::string_view counter, int count, std::string_view body) const;

  /// An expression for a `u32`.
  std::string argument(std::size_t value);
  std::string float_argument(float value);

  /// The name `b` of these functions, whose indexes count words or vectors of them: `b(i)` and `b_four(i)`, and for a
  /// buffer that is written `set_b(i, word)` and `set_b_four(i, vector)`.
  std::string bind(int buffer);
  std::string bind_for_vectors(int buffer);
  std::string bind_for_words(int buffer);

  /// For a buffer of halves that is only read. It has just `b_halves(i)`, which gives vector `i` as two of floats.
  std::string bind_halves(int buffer);

  /// Declares `name(token, index)`, and `name_four` for indexes that are multiples of four.
  void input(std::string_view name, const input_view& x);

  /// Declares `set_name(token, index, value)`.
  void output(std::string_view name, const output_view& y);

  /// Declares `set_name_four`. If all that is written to a buffer comes by fours, it is read by fours too.
  void output_by_fours(std::string_view name, const output_view& y);
  bool is_aligned(const output_view& y) const {
    return y.token_stride % 4 == 0 && step.place_of(y.data).offset % 4 == 0;
  }

  /// Declares `name(sequence, index, element)`, and `set_name` if it `is_written`.
  void state(std::string_view name, const state_view& ring, bool is_written);

  /// Declares `name(operands...)`.
  void formula(std::string_view name, formula_printer printer, int arity);

  /// Declares `tokens()`, `row_of(token)`, `position_of(token, axis)` and `page_table(sequence, entry)`.
  void use_rows();

  /// Declares `workgroup_sum(thread, value)` and `workgroup_max`, which all threads must call.
  void use_reductions();

  /// `body` has `group`, `groups` and `thread`.
  void dispatch(std::string_view body, grid_rule workgroups);

  /// `body` has `token`, and an `index` below `size`.
  void dispatch_elements(int size, std::string_view body);

  schedule& step;

 private:
  struct bound_buffer : binding {
    bool has_word_writes = false;
    bool has_halves = false;
  };

  std::string declare(const bound_buffer& bound) const;

  int threads_;
  std::set<std::string> directives_;
  std::string text_;
  std::set<std::string> declared_;
  std::vector<bound_buffer> buffers_;
  std::vector<std::uint32_t> arguments_;
};

}  // namespace tgraph::webgpu::detail
