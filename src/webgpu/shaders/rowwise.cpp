#include "webgpu/shader.hpp"

namespace tgraph::webgpu::detail {
namespace {

/// The threads share the columns, and `use` is a statement with a column's value as `$0`.
void print_columns(int count, const row_values& value, std::string_view use) {
  const std::string body = print_block([&] { print_statement(expand(use, value(integer("i32(column)")).text)); });
  print_statement(expand("for (var column = thread; column < $0; column += threads) {\n$1}", count, body));
}

real print_reduction(std::string_view how, float start, int count, const row_values& term) {
  print_statement(expand("own_part = $0;", float_literal(start)));
  print_columns(count, term, expand("own_part = join_$0(own_part, $1);", how, "$0"));
  return real(expand("workgroup_$0(thread, own_part)", how));
}

}  // namespace

/// A workgroup for each row runs the op's own `compute`.
void write(schedule& to, const rowwise_stage& stage) {
  to.require_of_op(stage.compute != nullptr, "its `compute`, or a part of it, is not generic");
  const int threads = stage.result.columns > 256 ? 256 : 64;
  shader code(to, threads);
  code.constant("threads", threads);
  code.constant("columns", stage.result.columns);
  code.use_reductions();
  code.output("y", stage.y);
  std::vector<printed_operand> operands;
  for (int i = 0; i < std::ssize(stage.inputs); ++i) {
    const auto [columns, rows] = stage.shapes[i];
    code.input(expand("operand$0", i), stage.inputs[i]);
    operands.push_back({rows, columns, [i, width = columns](const integer& row, const integer& column) {
                          return real(expand("operand$0(group.x, u32($1 * $2 + $3))", i, row.text, width, column.text));
                        }});
  }
  const std::string body = print_block([&] {
    stage.compute({integer("i32(group.y)"), stage.result.columns,
                   [](int count, const row_values& term) { return print_reduction("sum", 0, count, term); },
                   [](int count, const row_values& term) { return print_reduction("max", -INFINITY, count, term); },
                   [&](const row_values& value) {
                     print_columns(stage.result.columns, value, "set_y(group.x, group.y * columns + column, $0);");
                   },
                   [](const integer& column, const real& value) {
                     print_statement(expand("if (thread == 0) { set_y(group.x, group.y * columns + u32($0), $1); }",
                                            column.text, value.text));
                   }},
                  operands);
  });
  code.dispatch("\nvar own_part: f32;\n" + body,
                [rows = stage.result.rows](step_size own) { return grid{own.tokens, rows}; });
}

}  // namespace tgraph::webgpu::detail
