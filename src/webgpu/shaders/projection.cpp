#include "webgpu/shaders/projection.hpp"

namespace tgraph::webgpu::detail {

projection_shape::projection_shape(const projection_stage& stage)
    : column_tiles(divide_up(stage.input.columns, tile_columns)) {
  if (stage.choice == nullptr) return;
  used = stage.choice->used;
  experts = stage.choice->experts;
  input_stride = stage.choice->input_stride;
  is_summed = stage.choice->is_summed;
}

void declare_choices(shader& code, const projection_stage& stage) {
  const projection_shape shape(stage);
  code.constant("columns", stage.input.columns);
  code.constant("column_tiles", shape.column_tiles);
  code.constant("used", shape.used);
  if (stage.choice != nullptr) code.input("chosen", stage.choice->chosen);
  if (shape.is_summed) code.input("weight", stage.choice->weights);
  code.add("fn expert(token: u32, choice: u32) -> u32 { return $0; }\n",
           stage.choice != nullptr ? expand("min(u32(chosen(token, choice)), $0)", shape.experts - 1) : "0");
}

void declare_input(shader& code, const projection_stage& stage) {
  const projection_input& input = stage.input;
  const int stride = projection_shape(stage).input_stride;
  input_view x = input.x;
  if (stride % 4 != 0 && x.layout.is_dense()) x.layout = {stride, stride, 1};  // So that it is not read by fours.
  code.input("x", x);
  if (input.gain != nullptr) code.input("gain", {input.gain, 0, {}});
  code.add(expand_named(
      R"(
struct Group { values: array<vec4f, 4>, squares: f32 }
struct Coded { codes: vec4u, size: vec2f }  // A code's worth, and the values' sum.

fn within(values: vec4f, column: u32) -> vec4f {
  return select(vec4f(), values, vec4<bool>(columns % 256 == 0) | (vec4u(0, 1, 2, 3) + column < vec4u(columns)));
}
fn read_group(token: u32, choice: u32, column: u32) -> Group {
  let raw = array(${reads});
  return Group(${with_gains}, ${squares} 0);
}
fn norm_factor(squares: f32) -> f32 { return ${norm_factor}; }

fn encode(group: Group) -> Coded {
  var tops = vec4u();  // As bits, so that a NaN is kept.
${maxima}  let top = bitcast<f32>(max(max(tops.x, tops.y), max(max(tops.z, tops.w), 0x0d000000)));
  let codes = vec4u(${codes});
  return Coded(codes, top / 127 * vec2f(1, f32(${sum} 0)));
}
)",
      {{"reads", unroll(4, "within(x_four(token, choice * $1 + column + 4 * $0), column + 4 * $0), ", stride)},
       {"with_gains",
        input.gain != nullptr
            ? expand("array($0)", unroll(4, "raw[$0] * within(gain_four(0, column + 4 * $0), column + 4 * $0), "))
            : "raw"},
       {"squares", unroll(4, "dot(raw[$0], raw[$0]) + ")},
       {"norm_factor",
        input.gain != nullptr ? expand("inverseSqrt(squares / f32(columns) + $0)", float_literal(input.epsilon)) : "1"},
       {"maxima", unroll(4, "  tops = max(tops, bitcast<vec4u>(group.values[$0]) & vec4u(0x7fffffff));\n")},
       {"codes", unroll(4, "pack4x8snorm(group.values[$0] * (1 / top)), ")},
       {"sum", unroll(4, "dot4I8Packed(codes[$0], 0x01010101u) + ")}}));
}

void declare_result(shader& code, std::string_view name, const projection_stage& stage,
                    const projection_branch& branch) {
  const int rows = branch.matrices[0].rows;
  std::string body;
  std::string operands;
  for (int i = 0; i < std::ssize(branch.matrices); ++i) {
    const matrix_view& matrix = branch.matrices[i];
    const std::string own = expand("$0_$1", name, i);
    body += expand("  var product$0 = products[$0];\n", i);
    if (matrix.addend != nullptr) {
      code.input(own + "_addend", {matrix.addend, round_up(rows, 4), {}});
      body += expand("  product$0 += $1_addend(token, row);\n", i, own);
    }
    if (matrix.scale != 1) body += expand("  product$0 *= $1;\n", i, code.float_argument(matrix.scale));
    if (matrix.bias != nullptr) {
      code.input(own + "_bias", {matrix.bias, rows, {}});
      body +=
          expand(projection_shape(stage).is_summed ? "  for (var c = 0u; c < used; c++) { product$0 += weight(token, "
                                                     "c) * $1_bias(expert(token, c), row); }\n"
                                                   : "  product$0 += $1_bias(expert(token, choice), row);\n",
                 i, own);
    }
    operands += expand("product$0, ", i);
  }
  for (int i = 0; i < std::ssize(branch.extras); ++i) {
    code.input(expand("$0_extra$1", name, i), branch.extras[i]);
    operands += expand("$0_extra$1(token, choice * $2 + row), ", name, i, rows);
  }
  code.formula(expand("$0_epilogue", name), branch.epilogue,
               static_cast<int>(branch.matrices.size() + branch.extras.size()));
  code.add("fn $0(token: u32, choice: u32, row: u32, products: vec2f) -> f32 {\n$1  return $0_epilogue($2);\n}\n", name,
           body, operands);
}

void declare_product(shader& code) {
  code.add_once(expand(R"(
fn dot16(a: vec4u, b: vec4u) -> f32 { return f32($0 0); }
fn product(total: f32, codes: Codes, scales: vec4f, low: vec4u, high: vec4u, sizes: vec4f) -> f32 {
  let sums = fma(scales.z, sizes.y, fma(scales.w, sizes.w, total));
  return fma(scales.x * sizes.x, dot16(codes.low, low), fma(scales.y * sizes.z, dot16(codes.high, high), sums));
}
)",
                       unroll(4, "dot4I8Packed(a[$0], b[$0]) + ")));
}

void write(schedule& to, const projection_stage& stage) {
  if (stage.choice != nullptr && stage.choice->routes()) write(to, stage.choice->router);
  std::vector<projection_piece> pieces;
  for (const projection_branch& branch : stage.branches)
    for (int row = 0; row < branch.matrices[0].rows; row = pieces.back().end_row) {
      projection_piece& piece = pieces.emplace_back(projection_piece{&branch, row, branch.matrices[0].rows, {}, true});
      for (const matrix_view& matrix : branch.matrices) {
        const matrix_piece& own = piece.matrices.emplace_back(to.piece_of(matrix, row));
        piece.end_row = lesser(piece.end_row, own.first_row + own.rows);
        piece.takes_codes = piece.takes_codes && own.layout->has_integers();
      }
    }
  write_gemv(to, stage, pieces);
  if (!to.largest_step().is_short()) write_gemm(to, stage, pieces);
}

}  // namespace tgraph::webgpu::detail
