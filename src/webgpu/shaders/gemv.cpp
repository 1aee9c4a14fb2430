// The products of a short step, a token at a time. A workgroup has some rows, and a thread a span of a row's columns. A
// sum of experts is one matrix with theirs side by side.
#include <bit>
#include <set>

#include "webgpu/shaders/projection.hpp"

namespace tgraph::webgpu::detail {
namespace {

constexpr int gemv_threads = 256;

/// How a piece's workgroups divide their threads.
struct gemv_shape {
  int span_units;  ///< The inputs of all slices must fit the workgroup's memory.
  int spans;
  int slices;
  int rows_each;
  int groups;

  gemv_shape(const projection_shape& shape, const projection_piece& piece)
      : span_units(piece.takes_codes ? 8 : 4),
        spans(shape.column_tiles * (8 / span_units) * (shape.is_summed ? shape.used : 1)),
        slices(lesser(16, static_cast<int>(std::bit_ceil(unsigned{1} * spans)))),
        rows_each(gemv_threads / slices),
        groups(divide_up(piece.end_row - piece.first_row, rows_each)) {}
};

/// A thread puts 16 inputs into the workgroup's memory, and gives their squares.
constexpr std::string_view staging = R"(
fn inputs_for(token: u32, choice: u32, group: u32) -> Group {
  if (!is_summed) { return read_group(token, choice, 16 * group); }
  let own_choice = group / (16 * column_tiles);
  let raw = read_group(token, own_choice, 16 * (group % (16 * column_tiles))).values;
  let factor = ${weight};
  return Group(array(${weighted_inputs}), 0);
}
fn stage_codes(thread: u32, inputs: Group) {
  let coded = encode(inputs);
  staged[thread] = coded.codes;
  sizes[thread] = coded.size;
}
fn stage_floats(thread: u32, inputs: Group) {${float_stores}}
)";

/// The weights are asked for before the inputs are staged, so that both are on their way together.
constexpr std::string_view piece_function = R"(
fn ${name}(token: u32, choice: u32, group: u32, thread: u32) {
  const span_units = ${span_units}u;
  const spans = ${spans}u;
  const slices = ${slices}u;
  const rows_each = 256 / slices;
  let slice = thread / rows_each;
  let first_row = ${first_row} + group * rows_each;
  let end_row = ${end_row};
  let row = min(first_row + thread % rows_each, end_row - 1);
  var totals = vec4f();  // The products, and the inputs' squares.
  for (var first = 0u; first < spans; first += slices) {
    let first_unit = min(first + slice, spans - 1) * span_units;
    let own_expert = expert(token, choice + select(0, first_unit / (8 * column_tiles), is_summed));
    let column_tile = first_unit / 8 % column_tiles;
${weight_reads}
    if (thread < min(slices, spans - first) * 2 * span_units) {
      let inputs = inputs_for(token, choice, first * 2 * span_units + thread);
      totals.z += inputs.squares;
      stage_${form}(thread, inputs);
    }
    workgroupBarrier();
    if (first + slice < spans) {
${products}    }
    if (spans > slices) { workgroupBarrier(); }
  }
  partials[thread] = totals;
  workgroupBarrier();
  if (slice == 0) {
    for (var other = 1u; other < slices; other++) { totals += partials[other * rows_each + thread]; }
    partials[thread] = totals;
  }
  workgroupBarrier();
  let own_row = first_row + 4 * thread;
  if (4 * thread >= rows_each || own_row >= end_row) { return; }
  var squares = 0f;
  for (var i = 0u; is_normed && i < rows_each; i++) { squares += partials[i].z; }
  let factor = norm_factor(squares);
  var results: vec4f;
${writes}}
)";

void declare_piece(shader& code, const std::string& name, const projection_stage& stage,
                   const projection_piece& piece) {
  const gemv_shape shape(projection_shape(stage), piece);
  std::string reads;
  std::string products;
  for (int part = 0; part < std::ssize(piece.matrices); ++part) {
    const std::string matrix = expand("$0_matrix$1", name, part);
    const weight_decoder decoder(code, matrix, piece.matrices[part]);
    reads += expand("    let tile$0 = $1_tile(own_expert, row, column_tile);\n", part, matrix);
    if (!piece.takes_codes) {
      products += expand(
          R"(
        let values$0 = $1_values(tile$0, row, first_unit % 8 + unit);
        $2)",
          part, matrix,
          code.repeat("quad", 8,
                      expand("totals[$0] += dot(values$0[quad], bitcast<vec4f>(staged[32 * slice + 8 * unit + quad]));",
                             part)));
      continue;
    }
    declare_product(code);
    reads += expand("    let scales$0 = $1_scales(tile$0, row);\n", part, matrix);
    std::string vectors = expand("$0(tile$1, row, $2)", matrix, part, "$0");
    if (code.step.adapter.is_hardware) {
      reads +=
          expand("    let vectors$0 = array($1);\n", part, unroll(decoder.layout().code_vectors(), vectors + ", "));
      vectors = expand("vectors$0[$1]", part, "$0");
    }
    products += expand(R"(
        let low$0 = 16 * slice + 2 * unit;
        totals[$0] = product(totals[$0], $1, scales$0[unit], staged[low$0], staged[low$0 + 1],
                             vec4f(sizes[low$0], sizes[low$0 + 1]));
)",
                       part, decoder.codes(vectors, "unit"));
  }

  const projection_branch& branch = *piece.branch;
  const int rows = branch.matrices[0].rows;
  declare_result(code, name + "_result", stage, branch);
  std::string writes = code.repeat(
      "i", 4,
      expand("results[i] = $0_result(token, choice, own_row + i, partials[4 * thread + i].xy * factor);", name));
  if (rows % 4 == 0 && code.is_aligned(branch.y)) {
    code.output_by_fours(name, branch.y);
    writes += expand("  set_$0_four(token, choice * $1 + own_row, results);\n", name, rows);
  } else {
    code.output(name, branch.y);
    writes += code.repeat(
        "i", 4,
        expand("if (own_row + i < end_row) { set_$0(token, choice * $1 + own_row + i, results[i]); }", name, rows));
  }
  const std::string first_row = code.argument(piece.first_row);
  code.add(expand_named(piece_function, {{"name", name},
                                         {"span_units", shape.span_units},
                                         {"spans", shape.spans},
                                         {"slices", shape.slices},
                                         {"first_row", first_row},
                                         {"end_row", code.argument(piece.end_row)},
                                         {"weight_reads", reads},
                                         {"form", piece.takes_codes ? "codes" : "floats"},
                                         {"products", code.repeat("unit", shape.span_units, products)},
                                         {"writes", writes}}));
}

void write_pieces(schedule& to, const projection_stage& stage, std::span<const projection_piece> pieces) {
  const projection_shape shape(stage);
  shader code(to, gemv_threads);
  declare_choices(code, stage);
  declare_input(code, stage);
  code.constant("is_summed", shape.is_summed);
  code.constant("is_normed", stage.input.gain != nullptr);
  std::string body = "\n";
  int groups = 0;
  int staged = 0;
  for (const projection_piece& piece : pieces) {
    const std::string name = expand("piece$0", &piece - pieces.data());
    const gemv_shape own(shape, piece);
    declare_piece(code, name, stage, piece);
    body += expand("  if (group.y < $0) { $1(group.x, group.z, group.y - $2, thread); return; }\n", groups + own.groups,
                   name, groups);
    groups += own.groups;
    staged = greater(staged, own.slices * (piece.takes_codes ? 16 : 32));
  }
  code.add(R"(
var<workgroup> staged: array<vec4u, $0>;
var<workgroup> sizes: array<vec2f, 256>;
var<workgroup> partials: array<vec4f, 256>;
)",
           staged);
  code.add(expand_named(
      staging, {{"weight", shape.is_summed ? "weight(token, own_choice)" : "1f"},
                {"weighted_inputs", unroll(4, "raw[$0] * factor, ")},
                {"float_stores", unroll(4, " staged[4 * thread + $0] = bitcast<vec4u>(inputs.values[$0]);")}}));
  // Tokens come first, so that workgroups which start together share their weights.
  code.dispatch(body, [groups, choices = shape.is_summed ? 1 : shape.used](step_size own) {
    return grid{own.is_short() ? own.tokens : 0, groups, choices};
  });
}

}  // namespace

/// As many pieces share a dispatch as it can bind. A software driver compiles small shaders sooner.
void write_gemv(schedule& to, const projection_stage& stage, std::span<const projection_piece> pieces) {
  while (!pieces.empty()) {
    std::set<int> buffers{constants_buffer, activations_buffer, to.place_of(stage.input.x.data).buffer};
    std::size_t count = 0;
    for (int groups = 0; count < pieces.size(); ++count) {
      const projection_piece& next = pieces[count];
      buffers.insert(to.place_of(next.branch->y.data).buffer);
      for (const input_view& extra : next.branch->extras) buffers.insert(to.place_of(extra.data).buffer);
      for (const matrix_piece& matrix : next.matrices) buffers.insert(matrix.buffer);
      groups += gemv_shape(projection_shape(stage), next).groups;
      if (count > 0 && (!to.adapter.is_hardware || std::ssize(buffers) > most_bindings || groups > most_workgroups))
        break;
    }
    write_pieces(to, stage, pieces.first(count));
    pieces = pieces.subspan(count);
  }
}

}  // namespace tgraph::webgpu::detail
