// The products of a long step. One dispatch prepares the inputs, and then each workgroup multiplies some rows by a
// block of
// 32. With experts, a block has choices of one expert. A choice's number is `token * used + choice`.
#include <algorithm>

#include "webgpu/shaders/projection.hpp"

namespace tgraph::webgpu::detail {
namespace {

constexpr int block_choices = 32;
constexpr int block_words =
    4 + block_choices;  ///< In the sorting buffer: the expert, the count, and from 4 the choices.

/// A unit of inputs is two vectors of codes and one of their sizes, or eight of floats.
int unit_vectors(bool takes_codes) { return takes_codes ? 3 : 8; }

int most_blocks(const projection_shape& shape, int tokens) {
  const int choices = tokens * shape.used;
  return lesser(choices, (choices + (block_choices - 1) * shape.experts) / block_choices);
}

grid_rule for_long_steps(int y) {
  return [y](step_size own) { return grid{own.is_short() ? 0 : own.tokens, y}; };
}

/// The order within an expert varies, and changes no result.
void sort_choices(schedule& to, const projection_stage& stage) {
  const projection_shape shape(stage);
  to.reserve(sorting_buffer, sizeof(int) * (4 + block_words * most_blocks(shape, to.most_tokens())));
  shader code(to, 256);
  code.use_rows();
  declare_choices(code, stage);
  code.constant("experts", shape.experts);
  code.add("var<workgroup> counts: array<atomic<u32>, experts>;\n");
  code.dispatch(expand(R"(
  for (var e = thread; e < experts; e += 256) { atomicStore(&counts[e], 0); }
  workgroupBarrier();
  for (var i = thread; i < tokens() * used; i += 256) { atomicAdd(&counts[expert(i / used, i % used)], 1); }
  workgroupBarrier();
  if (thread == 0) {
    var block = 0u;
    for (var e = 0u; e < experts; e++) {
      for (var left = i32(atomicExchange(&counts[e], 32 * block)); left > 0; left -= 32) {
        set_$0(4 + $1 * block, e);
        set_$0(5 + $1 * block, u32(min(left, 32)));
        block++;
      }
    }
    set_$0(0, block);
  }
  workgroupBarrier();
  for (var i = thread; i < tokens() * used; i += 256) {
    let place = atomicAdd(&counts[expert(i / used, i % used)], 1);
    set_$0(8 + $1 * (place / 32) + place % 32, i);
  }
)",
                       code.bind_for_words(sorting_buffer), block_words),
                [](step_size own) { return grid{own.is_short() ? 0 : 1}; });
}

/// A workgroup for each row of inputs. The norm is finished here.
void prepare_inputs(schedule& to, const projection_stage& stage, bool takes_codes) {
  const projection_shape shape(stage);
  const int rows = shape.input_stride != 0 ? shape.used : 1;
  to.reserve(inputs_buffer,
             std::size_t{16} * to.most_tokens() * rows * shape.column_tiles * 8 * unit_vectors(takes_codes));
  shader code(to, 64);
  declare_choices(code, stage);
  declare_input(code, stage);
  code.use_reductions();
  code.constant("is_normed", stage.input.gain != nullptr);
  const std::string inputs = code.bind_for_vectors(inputs_buffer);
  const std::string writes =
      takes_codes ? expand(R"(    let coded = array(encode(low), encode(high));
    set_$0_four(3 * place, coded[0].codes);
    set_$0_four(3 * place + 1, coded[1].codes);
    set_$0_four(3 * place + 2, bitcast<vec4u>(vec4f(coded[0].size, coded[1].size) * factor));
)",
                           inputs)
                  : unroll(4, R"(    set_$1_four(8 * place + $0, bitcast<vec4u>(low.values[$0] * factor));
    set_$1_four(8 * place + 4 + $0, bitcast<vec4u>(high.values[$0] * factor));
)",
                           inputs);
  code.dispatch(expand(R"(
  var squares = 0f;
  if (is_normed) {
    for (var column = 16 * thread; column < columns; column += 1024) {
      squares += read_group(group.x, group.y, column).squares;
    }
    squares = workgroup_sum(thread, squares);
  }
  let factor = norm_factor(squares);
  for (var unit = thread; unit < 8 * column_tiles; unit += 64) {
    let low = read_group(group.x, group.y, 32 * unit);
    let high = read_group(group.x, group.y, 32 * unit + 16);
    let place = (group.x * groups.y + group.y) * 8 * column_tiles + unit;
$0  }
)",
                       writes),
                for_long_steps(rows));
}

void declare_blocks(shader& code, const projection_stage& stage) {
  if (stage.choice == nullptr) {
    code.use_rows();
    return code.add(R"(
fn count_in(block: u32) -> u32 { return min(32, tokens() - 32 * block); }
fn expert_of(block: u32) -> u32 { return 0; }
fn choice_in(block: u32, slot: u32) -> u32 { return 32 * block + slot; }
)");
  }
  code.add(R"(
fn count_in(block: u32) -> u32 { return select(0, $0(5 + $1 * block), block < $0(0)); }
fn expert_of(block: u32) -> u32 { return $0(4 + $1 * block); }
fn choice_in(block: u32, slot: u32) -> u32 { return $0(8 + $1 * block + slot); }
)",
           code.bind(sorting_buffer), block_words);
}

/// A thread has 16 choices and two rows of weights: of one matrix, or one of each of two.
constexpr std::string_view gemm_body = R"(
  let count = count_in(group.x);
  if (count == 0) { return; }
  let first_slot = thread / 64 * 16;
  let end_row = ${end_row};
  let rows = ${first_row} + group.y * (64 + apart) + thread % 64 + vec2u(0, apart);
  let row = min(rows, vec2u(end_row - 1));
  var totals: array<vec2f, 16>;
  for (var column_tile = 0u; column_tile < column_tiles; column_tile++) {
${tiles}
    for (var first_unit = 0u; first_unit < 8; first_unit += units_at_once) {
      workgroupBarrier();
      for (var i = thread; i < 32 * slot_vectors; i += 128) {
        let source = choice_in(group.x, min(i / slot_vectors, count - 1)) / choices_an_input;
        staged[i] = ${inputs}_four(((source * column_tiles + column_tile) * 8 + first_unit) * unit_vectors + i % slot_vectors);
      }
      workgroupBarrier();
      for (var unit = first_unit; first_slot < count && unit < first_unit + units_at_once; unit++) {
        let start = first_slot * slot_vectors + (unit - first_unit) * unit_vectors;
${products}      }
    }
  }
  var all = array(${totals});  // A copy, so that the totals need no address.
  for (var i = 0u; i < 16 && first_slot + i < count; i++) {
    let number = choice_in(group.x, first_slot + i);
    if (rows.x < end_row) { finish(number / used, number % used, rows.x, all[i]); }
    if (apart > 0 && rows.y < end_row) { finish(number / used, number % used, rows.y, all[i].yx); }
  }
)";

std::string print_unit_products(const shader& code, const std::vector<weight_decoder>& decoders, bool takes_codes) {
  const int last = static_cast<int>(decoders.size()) - 1;
  if (!takes_codes)
    return expand(R"(        let first = matrix0_values(tiles.x, row.x, unit);
        let second = matrix$0_values(tiles.y, row.y, unit);
)",
                  last) +
           code.repeat("quad", 8,
                       code.repeat("slot", 16,
                                   "totals[slot] = add_quad(totals[slot], first[quad], second[quad], staged[start + "
                                   "slot * slot_vectors + quad]);"));
  return expand("        let codes = array($0, $1);\n        let scales = array(scales0[unit], scales1[unit]);\n",
                decoders[0].codes("matrix0(tiles.x, row.x, $0)", "unit"),
                decoders[last].codes(expand("matrix$0(tiles.y, row.y, $1)", last, "$0"), "unit")) +
         code.repeat("slot", 16, R"(
          let x = array(staged[start + slot * slot_vectors], staged[start + slot * slot_vectors + 1]);
          let sizes = bitcast<vec4f>(staged[start + slot * slot_vectors + 2]);
          totals[slot] = vec2f(product(totals[slot].x, codes[0], scales[0], x[0], x[1], sizes),
                               product(totals[slot].y, codes[1], scales[1], x[0], x[1], sizes));
)");
}

/// Of each choice of a sum, before they are weighed.
output_view products_of(const projection_stage& stage) {
  return {schedule::start_of<float>(partials_buffer), stage.choice->used * stage.branches[0].matrices[0].rows, false};
}

void multiply_blocks(schedule& to, const projection_stage& stage, const projection_piece& piece) {
  const projection_shape shape(stage);
  const int last = static_cast<int>(piece.matrices.size()) - 1;
  const int apart = last == 0 ? 64 : 0;
  shader code(to, 128);
  declare_choices(code, stage);
  declare_blocks(code, stage);
  std::vector<weight_decoder> decoders;
  for (int part = 0; part <= last; ++part) decoders.emplace_back(code, expand("matrix$0", part), piece.matrices[part]);
  if (piece.takes_codes) declare_product(code);
  if (!shape.is_summed) declare_result(code, "result", stage, *piece.branch);
  code.output("y", shape.is_summed ? products_of(stage) : piece.branch->y);
  code.constant("apart", apart);
  code.constant("choices_an_input", shape.input_stride != 0 ? 1 : shape.used);
  code.constant("units_at_once", piece.takes_codes ? 8 : 2);
  code.constant("unit_vectors", unit_vectors(piece.takes_codes));
  code.add(R"(
const slot_vectors = units_at_once * unit_vectors;
var<workgroup> staged: array<vec4u, 32 * slot_vectors>;
fn add_quad(totals: vec2f, a: vec4f, b: vec4f, bits: vec4u) -> vec2f {
  let x = bitcast<vec4f>(bits);
  var sums = totals;
$2  return sums;
}
fn finish(token: u32, choice: u32, row: u32, products: vec2f) { set_y(token, choice * $0 + row, $1); }
)",
           piece.branch->matrices[0].rows, shape.is_summed ? "products.x" : "result(token, choice, row, products)",
           unroll(4, "  sums = fma(vec2f(a[$0], b[$0]), vec2f(x[$0]), sums);\n"));

  std::string tiles = expand(
      "    let tiles = vec2u(matrix0_tile(expert_of(group.x), row.x, column_tile),\n"
      "                      matrix$0_tile(expert_of(group.x), row.y, column_tile));\n",
      last);
  if (piece.takes_codes)
    tiles += expand(
        "    var scales0 = matrix0_scales(tiles.x, row.x);\n    var scales1 = matrix$0_scales(tiles.y, row.y);\n",
        last);
  const std::string first_row = code.argument(piece.first_row);
  code.dispatch(expand_named(gemm_body, {{"first_row", first_row},
                                         {"end_row", code.argument(piece.end_row)},
                                         {"totals", unroll(16, "totals[$0], ")},
                                         {"tiles", tiles},
                                         {"inputs", code.bind(inputs_buffer)},
                                         {"products", print_unit_products(code, decoders, piece.takes_codes)}}),
                [shape, groups = divide_up(piece.end_row - piece.first_row, 64 + apart)](step_size own) {
                  return grid{own.is_short() ? 0 : most_blocks(shape, own.tokens), groups};
                });
}

void sum_choices(schedule& to, const projection_stage& stage) {
  const projection_branch& branch = stage.branches[0];
  const output_view products = products_of(stage);
  to.reserve(partials_buffer, sizeof(float) * to.most_tokens() * products.token_stride);
  shader code(to, 256);
  declare_choices(code, stage);
  declare_result(code, "result", stage, branch);
  code.input("products", {products.data, products.token_stride, {}});
  code.output("y", branch.y);
  code.constant("rows", branch.matrices[0].rows);
  code.dispatch(R"(
  let row = group.y * 256 + thread;
  if (row >= rows) { return; }
  var total = 0f;
  for (var choice = 0u; choice < used; choice++) {
    total += weight(group.x, choice) * products(group.x, choice * rows + row);
  }
  set_y(group.x, row, result(group.x, 0, row, vec2f(total)));
)",
                for_long_steps(divide_up(branch.matrices[0].rows, 256)));
}

}  // namespace

void write_gemm(schedule& to, const projection_stage& stage, std::span<const projection_piece> pieces) {
  if (stage.choice != nullptr) sort_choices(to, stage);
  for (const bool takes_codes : {true, false}) {
    if (std::ranges::count(pieces, takes_codes, &projection_piece::takes_codes) > 0)
      prepare_inputs(to, stage, takes_codes);
    for (const projection_piece& piece : pieces)
      if (piece.takes_codes == takes_codes) multiply_blocks(to, stage, piece);
  }
  if (projection_shape(stage).is_summed) sum_choices(to, stage);
}

}  // namespace tgraph::webgpu::detail
