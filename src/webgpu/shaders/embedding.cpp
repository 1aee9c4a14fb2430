#include "webgpu/weights/decoder.hpp"

namespace tgraph::webgpu::detail {

/// A dispatch for each piece of the table, and a thread for each unit. The first piece also takes fed embeddings.
void write(schedule& to, const parameters<ops::embedding>& stage) {
  const matrix_view& table = stage.table;
  for (int first = 0; first < table.rows;) {
    const matrix_piece piece = to.piece_of(table, first);
    shader code(to, 32);
    const weight_decoder decoder(code, "table", piece);
    code.use_rows();
    code.input("fed", {schedule::start_of<float>(embedding_rows_buffer), table.columns, {}});
    code.output("y", stage.y);
    code.constant("columns", table.columns);
    code.dispatch_elements(
        divide_up(table.columns, unit_columns),
        expand(R"(let id = $0;
  let count = min(32, columns - 32 * index);
  if (id < 0 && $1 == 0) {
    for (var i = 0u; i < count; i++) { set_y(token, 32 * index + i, fed(u32(~id), 32 * index + i)); }
  }
  if (u32(id) - $1 >= $2) { return; }
  var values = table_values(table_tile(0, u32(id), index / 8), u32(id), index % 8);
  for (var i = 0u; i < count; i++) { set_y(token, 32 * index + i, values[i / 4][i % 4]); })",
               stage.axis == none ? "row_of(token).token"
                                  : expand("i32(min(position_of(token, $0), $1))", stage.axis, table.rows - 1),
               code.argument(first), code.argument(piece.rows)));
    first += piece.rows;
  }
}

}  // namespace tgraph::webgpu::detail
