#include "webgpu/shader.hpp"

namespace tgraph::webgpu::detail {
namespace {

/// A sequence's first workgroup in the step makes all the tokens that read the history, and only then writes it.
constexpr std::string_view convolution_body = R"(
  let row = row_of(group.x);
  if (row.earlier > 0 && row.earlier + 1 < width) { return; }
  let first = group.y * span;
  let end = min(first + span, channels);
  for (var i = 0u; i < select(1, clamp(width - 1, 1, row.later + 1), row.earlier == 0); i++) {
    var squares = 0f;
    if (is_unit) {
      for (var channel = first + thread; channel < end; channel += 128) {
        let value = convolve(group.x + i, channel);
        squares += value * value;
      }
      squares = workgroup_sum(thread, squares);
    }
    let scale = select(1, 1 / max(sqrt(squares), epsilon), is_unit);
    for (var channel = first + thread; channel < end; channel += 128) {
      set_y(group.x + i, channel, convolve(group.x + i, channel) * scale);
    }
  }
  if (row.earlier > 0) { return; }
  for (var i = row.later + 1 - min(row.later + 1, slots); i <= row.later; i++) {
    for (var channel = first + thread; channel < end; channel += 128) {
      set_history(row.sequence, row.index + i, channel, x(group.x + i, channel));
    }
  }
)";

/// A thread keeps 16 values of a row of the state through its sequence's tokens. The result follows from the products
/// of the row before its update, so a token takes one barrier.
constexpr std::string_view delta_body = R"(
  let row = row_of(group.x);
  if (row.earlier > 0) { return; }
  let head = group.y;
  let part = thread % parts;
  let exists = group.z * rows_each + thread / parts < size && thread / parts < rows_each;
  let value = head * size + min(group.z * rows_each + thread / parts, size - 1);
  let first_key = select(head % key_heads, head / heads_a_key, is_grouped) * size;
${state_reads}
  for (var i = 0u; i <= row.later; i++) {
    let token = group.x + i;
    var sums = vec4f();
${decays}    let turn = i % 2 * 128;
    products[turn + thread] = sums;
    workgroupBarrier();
    sums = vec4f();
    for (var other = 0u; other < parts; other++) { sums += products[turn + min(thread - part + other, 127)]; }
    let delta = beta(token, head) * (values(token, value) - sums.x);
${updates}    if (exists) {
      if (part == 0) { set_y(token, value, (sums.y + delta * sums.z) * inverseSqrt(f32(size))); }
      let is_kept = row.later - i < snapshots;
${snapshots}    }
  }
)";

void declare_state_by_fours(shader& code, const delta_core& core) {
  const auto place = [](const state_view& ring) {
    return expand("((sequence * $0 + index % $0) * $1 + element) / 4", ring.slots, ring.size);
  };
  code.add("fn initial(sequence: u32, index: u32, element: u32) -> vec4f { return bitcast<vec4f>($0_four($1)); }\n",
           code.bind(code.step.place_of(core.initial.data).buffer), place(core.initial));
  if (core.stored.slots == 0) return code.output_by_fours("snapshots", core.snapshot_rows);
  code.add(
      "fn store(sequence: u32, index: u32, element: u32, values: vec4f) { set_$0_four($1, bitcast<vec4u>(values)); }\n",
      code.bind_for_vectors(code.step.place_of(core.stored.data).buffer), place(core.stored));
}

}  // namespace

void write(schedule& to, const convolution_stage& stage) {
  const convolution_source& source = stage.source;
  const int span = stage.is_unit ? source.shape.columns : 128;
  shader code(to, 128);
  code.use_rows();
  code.use_reductions();
  code.input("x", source.x);
  code.input("kernel", {source.kernel, source.width, {}});
  if (stage.gate.data != nullptr) code.input("gate", stage.gate);
  code.state("history", source.history, true);
  code.output("y", stage.y);
  code.formula("activation", stage.activation, 1);
  code.constant("width", source.width);
  code.constant("slots", source.history.slots);
  code.constant("channels", source.history.size);
  code.constant("span", span);
  code.constant("is_unit", stage.is_unit);
  code.constant("epsilon", stage.epsilon);
  code.add(R"(
fn tap(token: u32, row: Row, channel: u32, back: u32) -> f32 {
  let in_step = x(token - min(back, row.earlier), channel);
  let past = select(history(row.sequence, row.index - back, channel), in_step, back <= row.earlier);
  return select(0, kernel(channel, width - 1 - back) * past, back <= row.index);
}
fn convolve(token: u32, channel: u32) -> f32 {
  let row = row_of(token);
  return activation($0 0) * $1;
}
)",
           unroll(source.width, "tap(token, row, channel, $0) + "),
           stage.gate.data != nullptr ? "gate(token, channel)" : "1");
  code.dispatch(convolution_body,
                [spans = divide_up(source.history.size, span)](step_size own) { return grid{own.tokens, spans}; });
}

/// With its store fused, it writes the snapshots into the ring that it read, through the one binding.
void write(schedule& to, const delta_net_parameters& stage) {
  const delta_core& core = stage.core;
  const int parts = core.size / 16;
  const int rows_each = 128 / parts;
  shader code(to, 128);
  code.use_rows();
  code.input("queries", stage.queries);
  code.input("keys", stage.keys);
  code.input("values", stage.values);
  code.input("gates", core.gates);
  code.input("beta", core.beta);
  code.output("y", core.y);
  declare_state_by_fours(code, core);
  code.constant("size", core.size);
  code.constant("parts", parts);
  code.constant("rows_each", rows_each);
  code.constant("key_heads", core.key_heads);
  code.constant("heads_a_key", static_cast<int>(core.group));
  code.constant("is_grouped", core.is_grouped);
  code.constant("snapshots", core.snapshots);
  code.add(
      "var<workgroup> products: array<vec4f, 256>;\nfn gates_at(token: u32, head: u32, column: u32) -> vec4f { return "
      "$0; }\n",
      core.gates_a_head == 1 ? "vec4f(gates(token, head))" : "gates_four(token, head * size + column)");
  code.dispatch(
      expand_named(
          delta_body,
          {{"state_reads", unroll(4, R"(  let column$0 = 4 * ($0 * parts + part);
  var state$0 = select(vec4f(), initial(row.sequence, row.index - 1, value * size + column$0), row.index > 0);
)")},
           {"decays", unroll(4, R"(    let key$0 = keys_four(token, first_key + column$0);
    let query$0 = queries_four(token, first_key + column$0);
    state$0 *= exp(gates_at(token, head, column$0));
    sums += vec4f(dot(state$0, key$0), dot(state$0, query$0), dot(key$0, query$0), 0);
)")},
           {"updates", unroll(4, "    state$0 += delta * key$0;\n")},
           {"snapshots",
            unroll(4,
                   core.stored.slots != 0
                       ? "    if (is_kept) { store(row.sequence, row.index + i, value * size + column$0, state$0); }\n"
                       : "    set_snapshots_four(token, value * size + column$0, select(vec4f(), state$0, "
                         "is_kept));\n")}}),
      [heads = core.value_heads, groups = divide_up(core.size, rows_each)](step_size own) {
        return grid{own.tokens, heads, groups};
      });
}

}  // namespace tgraph::webgpu::detail
