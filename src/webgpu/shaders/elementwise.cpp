// The stages in which each thread makes one value alone.
#include "webgpu/shader.hpp"

namespace tgraph::webgpu::detail {

void write(schedule& to, const pointwise_stage& stage) {
  const int arity = static_cast<int>(stage.inputs.size());
  shader code(to, 256);
  for (int i = 0; i < arity; ++i) code.input(expand("operand$0", i), stage.inputs[i]);
  code.output("y", stage.y);
  code.formula("formula", stage.formula, arity);
  code.dispatch_elements(stage.size,
                         expand("set_y(token, index, formula($0));", unroll(arity, "operand$0(token, index), ")));
}

void write(schedule& to, const parameters<ops::tap>& stage) {
  shader code(to, 256);
  code.input("x", stage.x);
  code.output("y", stage.y);
  code.output("copy", stage.copy);
  code.dispatch_elements(stage.size,
                         "set_y(token, index, x(token, index));\n  set_copy(token, index, x(token, index));");
}

void write(schedule& to, const parameters<ops::fed_vector>& stage) {
  shader code(to, 256);
  code.input("fed", {stage.fed, stage.size, {}});
  code.output("y", stage.y);
  code.dispatch_elements(stage.size, "set_y(token, index, fed(token, index));");
}

void write(schedule& to, const parameters<ops::token_number>& stage) {
  shader code(to, 1);
  code.use_rows();
  code.output("y", stage.y);
  code.dispatch_elements(1, stage.axis == none ? "set_y(token, 0, f32(max(row_of(token).token, -1)));"
                                               : expand("set_y(token, 0, f32(position_of(token, $0)));", stage.axis));
}

void write(schedule& to, const parameters<ops::store_state>& stage) {
  shader code(to, 256);
  code.use_rows();
  code.input("x", stage.x);
  code.state("ring", stage.to, true);
  code.constant("slots", stage.to.slots);
  code.dispatch_elements(stage.to.size, R"(let row = row_of(token);
  if (row.later < slots) { set_ring(row.sequence, row.index, index, x(token, index)); })");
}

void write(schedule& to, const parameters<ops::pool_text>& stage) {
  shader code(to, 256);
  code.use_rows();
  code.input("x", stage.x);
  code.output("y", stage.y);
  code.constant("takes_last", stage.how == pooling::last);
  code.constant("takes_mean", stage.how == pooling::mean);
  code.dispatch_elements(stage.size, R"(let row = row_of(token);
  let first = select(token - row.earlier, token, takes_last || row.later > 0);
  let count = select(1, token + 1 - first, takes_mean);
  var total = 0f;
  for (var i = 0u; i < count; i++) { total += x(first + i, index); }
  set_y(token, index, total / f32(count));)");
}

void write(schedule& to, const parameters<ops::low_rank_update>& stage) {
  shader code(to, 256);
  code.use_rows();
  code.input("x", stage.x);
  code.input("b", {stage.b, stage.columns, {}});
  code.input("owners", {stage.owners, 0, {}});
  code.output("y", stage.y);
  code.constant("ranks", stage.ranks);
  code.dispatch_elements(stage.columns, expand(R"(var total = 0f;
  for (var rank = 0u; rank < ranks; rank++) {
    let scale = bitcast<f32>(page_table(row_of(token).sequence, $0 + u32(owners(0, rank))));
    if (scale != 0) { total += scale * x(token, rank) * b(rank, index); }
  }
  set_y(token, index, total);)",
                                               code.argument(stage.place)));
}

/// The outputs are in ascending order, so a thread can move its column in place.
void keep_only_outputs(schedule& to, const stage_operand& head_input) {
  shader code(to, 64);
  auto* start = reinterpret_cast<float*>(schedule::start_of<byte>(head_input.data.buffer) + head_input.data.offset);
  const int stride = head_input.token_stride;
  code.input("x", {start, stride, {}});
  code.output("x", {start, stride, false});
  code.dispatch(expand(R"(
  let column = group.x * 64 + thread;
  if (column >= $1) { return; }
  for (var i = 0u; i < $0(1); i++) {
    let source = $0(4 + 10 * ($0(0) + $0(1)) + i);
    if (source != i) { set_x(i, column, x(source, column)); }
  }
)",
                       code.bind(step_buffer), stride),
                [stride](step_size /*any*/) { return grid{divide_up(stride, 64)}; });
}

}  // namespace tgraph::webgpu::detail
