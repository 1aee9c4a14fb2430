#include "webgpu/shader.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>

namespace tgraph::webgpu::detail {

void shader::add_once(const std::string& declarations) {
  if (declared_.insert(declarations).second) text_ += declarations;
}

std::string shader::repeat(std::string_view counter, int count, std::string_view body) const {
  if (step.adapter.is_hardware || count == 1) return unroll(count, "{ const $1 = $0u;$2}\n", counter, body);
  return expand("for (var $0 = 0u; $0 < $1; $0++) {$2}\n", counter, count, body);
}

std::string shader::argument(std::size_t value) {
  const std::size_t index = arguments_.size();
  arguments_.push_back(static_cast<std::uint32_t>(value));
  return expand("arguments[$0][$1]", index / 4, index % 4);
}

std::string shader::float_argument(float value) {
  return expand("bitcast<f32>($0)", argument(std::bit_cast<std::uint32_t>(value)));
}

std::string shader::bind(int buffer) {
  const auto index = std::ranges::find(buffers_, buffer, &binding::buffer) - buffers_.begin();
  if (index == std::ssize(buffers_)) buffers_.push_back({{buffer}});
  return expand("b$0", index);
}

std::string shader::bind_for_vectors(int buffer) {
  std::string name = bind(buffer);
  std::ranges::find(buffers_, buffer, &binding::buffer)->is_written = true;
  return name;
}

std::string shader::bind_for_words(int buffer) {
  std::string name = bind_for_vectors(buffer);
  std::ranges::find(buffers_, buffer, &binding::buffer)->has_word_writes = true;
  return name;
}

std::string shader::bind_halves(int buffer) {
  std::string name = bind(buffer);
  std::ranges::find(buffers_, buffer, &binding::buffer)->has_halves = true;
  if (step.adapter.has_f16) directives_.insert("f16");
  return name;
}

/// A write to a part of a vector may write all of it, so a buffer is vectors only if no word is written alone.
std::string shader::declare(const bound_buffer& bound) const {
  constexpr std::string_view of_words = R"(
@group(0) @binding($1) var<storage, read_write> data$0: array<u32>;
fn b$0(i: u32) -> u32 { return data$0[i]; }
fn b$0_four(i: u32) -> vec4u { return vec4u(data$0[4 * i], data$0[4 * i + 1], data$0[4 * i + 2], data$0[4 * i + 3]); }
fn set_b$0(i: u32, value: u32) { data$0[i] = value; }
fn set_b$0_four(i: u32, value: vec4u) {
  data$0[4 * i] = value.x; data$0[4 * i + 1] = value.y; data$0[4 * i + 2] = value.z; data$0[4 * i + 3] = value.w;
}
)";
  constexpr std::string_view of_vectors = R"(
@group(0) @binding($1) var<storage, $2> data$0: array<vec4u>;
fn b$0(i: u32) -> u32 { return data$0[i / 4][i % 4]; }
fn b$0_four(i: u32) -> vec4u { return data$0[i]; }
)";
  constexpr std::string_view of_halves = R"(
@group(0) @binding($1) var<storage, read> data$0: array<array<vec4h, 2>>;
fn b$0_halves(i: u32) -> array<vec4f, 2> { return array(vec4f(data$0[i][0]), vec4f(data$0[i][1])); }
)";
  constexpr std::string_view of_packed_halves = R"(
@group(0) @binding($1) var<storage, read> data$0: array<vec4u>;
fn b$0_halves(i: u32) -> array<vec4f, 2> {
  let pairs = data$0[i];
  return array(vec4f(unpack2x16float(pairs.x), unpack2x16float(pairs.y)),
               vec4f(unpack2x16float(pairs.z), unpack2x16float(pairs.w)));
}
)";
  const auto index = &bound - buffers_.data();
  if (bound.has_halves) return expand(step.adapter.has_f16 ? of_halves : of_packed_halves, index, index + 1);
  if (bound.has_word_writes) return expand(of_words, index, index + 1);
  if (!bound.is_written) return expand(of_vectors, index, index + 1, "read");
  return expand(of_vectors, index, index + 1, "read_write") +
         expand("fn set_b$0_four(i: u32, value: vec4u) { data$0[i] = value; }\n", index);
}

void shader::input(std::string_view name, const input_view& x) {
  const ref place = step.place_of(x.data);
  const std::string buffer = bind(place.buffer);
  const std::string start = expand("$0 + token * $1", argument(place.offset), x.token_stride);
  const std::string index = x.layout.is_dense() ? "index"
                                                : expand("index / $0 * $1 + index % $0 * $2", x.layout.columns,
                                                         x.layout.row_stride, x.layout.column_stride);
  const bool is_plain = x.layout.is_dense() && place.offset % 4 == 0 && x.token_stride % 4 == 0;
  add(R"(
fn $0(token: u32, index: u32) -> f32 { return bitcast<f32>($1($2 + $3)); }
fn $0_four(token: u32, index: u32) -> vec4f { return $4; }
)",
      name, buffer, start, index,
      is_plain ? expand("bitcast<vec4f>($0_four(($1) / 4 + index / 4))", buffer, start)
               : expand("vec4f($0)", unroll(4, "$1(token, index + $0), ", name)));
}

void shader::output(std::string_view name, const output_view& y) {
  const ref place = step.place_of(y.data);
  add("fn set_$0(token: u32, index: u32, value: f32) { set_$1($2 + token * $3 + index, bitcast<u32>(value)); }\n", name,
      bind_for_words(place.buffer), argument(place.offset), y.token_stride);
}

void shader::output_by_fours(std::string_view name, const output_view& y) {
  const ref place = step.place_of(y.data);
  add(R"(
fn set_$0_four(token: u32, index: u32, values: vec4f) {
  set_$1_four($2 + token * $3 + index / 4, bitcast<vec4u>(values));
}
)",
      name, bind_for_vectors(place.buffer), argument(place.offset / 4), y.token_stride / 4);
}

void shader::state(std::string_view name, const state_view& ring, bool is_written) {
  const int buffer = step.place_of(ring.data).buffer;
  const std::string place = expand("(sequence * $0 + index % $0) * $1 + element", ring.slots, ring.size);
  add("fn $0(sequence: u32, index: u32, element: u32) -> f32 { return bitcast<f32>($1($2)); }\n", name, bind(buffer),
      place);
  if (is_written)
    add("fn set_$0(sequence: u32, index: u32, element: u32, value: f32) { set_$1($2, bitcast<u32>(value)); }\n", name,
        bind_for_words(buffer), place);
}

void shader::formula(std::string_view name, formula_printer printer, int arity) {
  step.require_of_op(
      printer != nullptr,
      "a pointwise op in it takes only floats, where it needs `template <scalar T> static T apply(T x)`");
  const std::string body = print_block([&] {
    std::vector<real> operands;
    operands.reserve(arity);
    for (int i = 0; i < arity; ++i) operands.emplace_back(expand("x$0", i));
    print_statement(expand("return $0;", printer(operands.data()).text));
  });
  add("fn $0($1) -> f32 {\n$2}\n", name, unroll(arity, "x$0: f32, "), body);
}

/// The step's buffer has its counts of tokens and outputs, its rows, those of its outputs, and the outputs' places.
void shader::use_rows() {
  static_assert(sizeof(step_row) == 40 && offsetof(step_row, positions) == 12 && offsetof(step_row, earlier) == 28);
  add_once(expand(R"(
struct Row { token: i32, sequence: u32, index: u32, earlier: u32, later: u32, is_long: bool }
fn tokens() -> u32 { return $0($1); }
fn row_word(token: u32, word: u32) -> u32 { return $0(4 + 10 * ($1 * $0(0) + token) + word); }
fn row_of(token: u32) -> Row {
  return Row(bitcast<i32>(row_word(token, 0)), row_word(token, 1), row_word(token, 2), row_word(token, 7),
             row_word(token, 8), (row_word(token, 9) & 1) != 0);
}
fn position_of(token: u32, axis: u32) -> u32 { return row_word(token, 3 + axis); }
)",
                  bind(step_buffer), step.is_in_head() ? 1 : 0));
  if (declared_.insert("page_table").second)
    add("fn page_table(sequence: u32, entry: u32) -> u32 { return $0($1 + sequence * $2 + entry); }\n",
        bind(step_buffer), argument(step.first_page_table()), argument(cache_sizes(step.model.info).table_size));
}

void shader::use_reductions() {
  constexpr std::string_view by_subgroups = R"(
fn workgroup_$0(thread: u32, value: f32) -> f32 {
  terms[thread] = value;
  workgroupBarrier();
  let lanes = subgroupAdd(1u);
  var total = $3;
  for (var i = subgroupExclusiveAdd(1u); i < $1; i += lanes) { total = join_$0(total, terms[i]); }
  workgroupBarrier();
  return $2(total);
}
)";
  constexpr std::string_view in_two_rounds = R"(
fn workgroup_$0(thread: u32, value: f32) -> f32 {
  terms[thread] = value;
  workgroupBarrier();
  if (thread < 16) {
    var part = $3;
    for (var i = thread; i < $1; i += 16) { part = join_$0(part, terms[i]); }
    terms[$1 + thread] = part;
  }
  workgroupBarrier();
  var total = $3;
  for (var i = 0u; i < 16; i++) { total = join_$0(total, terms[$1 + i]); }
  return total;
}
)";
  if (step.adapter.subgroups == subgroup_support::standard) directives_.insert("subgroups");
  const std::string_view pattern = step.adapter.subgroups != subgroup_support::none ? by_subgroups : in_two_rounds;
  add_once(expand(R"(
var<workgroup> terms: array<f32, $0 + 16>;
fn join_sum(a: f32, b: f32) -> f32 { return a + b; }
fn join_max(a: f32, b: f32) -> f32 { return max(a, b); }
)",
                  threads_) +
           expand(pattern, "sum", threads_, "subgroupAdd", "0f") +
           expand(pattern, "max", threads_, "subgroupMax", float_literal(-INFINITY)));
}

void shader::dispatch(std::string_view body, grid_rule workgroups) {
  arguments_.resize(round_up(arguments_.size() + 1, 4));
  std::string source;
  for (const std::string& each : directives_) source += expand("enable $0;\n", each);
  source += expand("@group(0) @binding(0) var<uniform> arguments: array<vec4u, $0>;\n", arguments_.size() / 4);
  for (const bound_buffer& each : buffers_) source += declare(each);
  source += text_ + expand(R"(
@compute @workgroup_size($0)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
        @builtin(local_invocation_index) thread: u32) {$1}
)",
                           threads_, body);
  step.add(std::move(source), {buffers_.begin(), buffers_.end()}, std::move(arguments_), std::move(workgroups));
}

void shader::dispatch_elements(int size, std::string_view body) {
  dispatch(expand(R"(
  let token = group.x;
  let index = group.y * $0 + thread;
  if (index >= $1) { return; }
  $2
)",
                  threads_, size, body),
           [groups = divide_up(size, threads_)](step_size own) { return grid{own.tokens, groups}; });
}

}  // namespace tgraph::webgpu::detail
