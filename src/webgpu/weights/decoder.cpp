#include "webgpu/weights/decoder.hpp"

namespace tgraph::webgpu::detail {
namespace {

/// WGSL cannot permute bytes. So the bits of four codes choose among the levels together, in a tree.
std::string choose_level(std::span<const int> levels, int first, int bit) {
  if (bit < 0) return expand("vec4u($0u)", 0x01010101U * (levels[first] & 255));
  std::string low = choose_level(levels, first, bit - 1);
  if (first + (1 << bit) >= std::ssize(levels)) return low;
  return expand("blend($0, $1, bit$2)", low, choose_level(levels, first + (1 << bit), bit - 1), bit);
}

/// A plane's part of half `$0` of a unit, from its vector `$1`.
std::string_view half_of_plane(int width) {
  if (width == 4) return "(($1 >> vec4u(4 * $0)) & vec4u(0x0f0f0f0f))";
  if (width == 2)
    return "((select($1.xyxy, $1.zwzw, unit % 2 == 1) >> (vec4u(0, 0, 2, 2) + 4 * $0)) & vec4u(0x03030303))";
  return "((vec4u($1[unit % 4]) >> (vec4u(0, 1, 2, 3) + 4 * $0)) & vec4u(0x01010101))";
}

void declare_halves(shader& to, std::string_view name, const matrix_piece& piece) {
  to.add(
      "fn $0_values(tile: u32, row: u32, unit: u32) -> array<vec4f, 8> {\n$1  return array($2);\n}\n", name,
      unroll(4, "  let eight$0 = $1_halves(tile + 16 * (4 * unit + $0) + row % 16);\n", to.bind_halves(piece.buffer)),
      unroll(4, "eight$0[0], eight$0[1], "));
}

void declare_floats(shader& to, std::string_view name, format_id format) {
  to.add_once(
      "fn widen_bfloats(two: vec2u) -> vec4f {\n  return bitcast<vec4f>((two.xxyy << vec4u(16, 0, 16, 0)) & "
      "vec4u(0xffff0000));\n}\n");
  to.add(
      "fn $0_values(tile: u32, row: u32, unit: u32) -> array<vec4f, 8> { return array($1); }\n", name,
      format == format_id::f32
          ? unroll(8, "bitcast<vec4f>($1(tile, row, 8 * unit + $0)), ", name)
          : unroll(4,
                   "widen_bfloats($1(tile, row, 4 * unit + $0).xy), widen_bfloats($1(tile, row, 4 * unit + $0).zw), ",
                   name));
}

void declare_fp8(shader& to, std::string_view name, const std::string& buffer, const weight_layout& layout) {
  declare_e4m3(to);
  to.add(R"(
fn $0_values(tile: u32, row: u32, unit: u32) -> array<vec4f, 8> {
  let scale = bitcast<f32>($1(4 * tile + $2 + 16 * (unit / 4) + row % 16));
  let low = $0(tile, row, 2 * unit);
  let high = $0(tile, row, 2 * unit + 1);
  return array($3$4);
}
)",
         name, buffer, 4 * tile_rows * layout.row_vectors(), unroll(4, "widen_e4m3(low[$0]) * scale, "),
         unroll(4, "widen_e4m3(high[$0]) * scale, "));
}

}  // namespace

void declare_e4m3(shader& to) {
  to.add_once(R"(
fn widen_e4m3(four: u32) -> vec4f {
  let codes = (vec4u(four) >> vec4u(0, 8, 16, 24)) & vec4u(255);
  let small = bitcast<vec4f>(((codes & vec4u(127)) << vec4u(20)) + vec4u(0x3c000000));
  let sizes = select(small, 2 * small - 0x1p-6f, (codes & vec4u(0x78)) == vec4u());
  return select(sizes, -sizes, codes > vec4u(127));
}
)");
}

weight_decoder::weight_decoder(shader& to, std::string_view name, const matrix_piece& piece)
    : layout_(piece.layout), id_(static_cast<int>(layout_->format)) {
  const weight_layout& own = *layout_;
  const std::string buffer = to.bind(piece.buffer);
  to.add(R"(
fn $0_tile(expert: u32, row: u32, column_tile: u32) -> u32 {
  return ((expert * $2 + (row - $3) / 16) * $4 + column_tile) * $5;
}
)",
         name, buffer, to.argument(piece.row_tiles()), to.argument(piece.first_row), piece.column_tiles(),
         own.tile_vectors());

  if (own.format == format_id::f16) {
    declare_halves(to, name, piece);
    return;
  }
  to.add("fn $0(tile: u32, row: u32, vector: u32) -> vec4u { return $1_four(tile + 16 * vector + row % 16); }\n", name,
         buffer);
  if (own.format == format_id::fp8) {
    declare_fp8(to, name, buffer, own);
    return;
  }
  own.is_float() ? declare_floats(to, name, own.format) : declare_quantised(to, name, buffer);
}

void weight_decoder::declare_quantised(shader& to, std::string_view name, const std::string& buffer) const {
  const weight_layout& own = *layout_;
  declare_codes(to);
  declare_scales(to);
  to.add(R"(
fn $0_scales(tile: u32, row: u32) -> array<vec4f, 8> {
  var coarse = vec4u();
$1  return scales$2($3, coarse);
}
fn $0_values(tile: u32, row: u32, unit: u32) -> array<vec4f, 8> {
  var all = $0_scales(tile, row);
  let scales = all[unit];
  let codes = $4;
  return array($5$6);
}
)",
         name,
         unroll(own.coarse_words, "  coarse[$0] = $1(4 * tile + $2 + 16 * $0 + row % 16);\n", buffer,
                4 * tile_rows * own.row_vectors()),
         id_, own.has_fine ? expand("$0(tile, row, $1)", name, own.code_vectors()) : "vec4u()",
         codes(std::string(name) + "(tile, row, $0)", "unit"),
         unroll(4, "vec4f(unpack4xI8(codes.low[$0])) * scales.x + scales.z, "),
         unroll(4, "vec4f(unpack4xI8(codes.high[$0])) * scales.y + scales.w, "));
}

std::string weight_decoder::codes(std::string_view vectors, std::string_view unit) const {
  const auto vector_of = [&](const code_plane& plane, int next) {
    return expand(vectors, expand("$0 + $1 * $2 / 4", plane.first_vector + next, unit, plane.width));
  };
  const code_plane& first = layout_->planes.front();
  if (first.width == 8) return expand("Codes($0, $1)", vector_of(first, 0), vector_of(first, 1));
  return expand("codes$0($1, $2, $3)", id_, vector_of(first, 0), vector_of(layout_->planes.back(), 0), unit);
}

void weight_decoder::declare_codes(shader& to) const {
  to.add_once("struct Codes { low: vec4u, high: vec4u }\n");
  if (layout_->bits == 8) return;
  std::string halves;
  for (int half = 0; half < 2; ++half) {
    std::string code;
    for (const code_plane& plane : layout_->planes)
      code += expand(code.empty() ? "$0" : " | ($0 << vec4u($1))",
                     expand(half_of_plane(plane.width), half, code.empty() ? "first" : "second"), plane.first_bit);
    halves += layout_->levels.empty() ? code + ", " : expand("levels$0($1), ", id_, code);
  }
  to.add_once(
      expand("fn codes$0(first: vec4u, second: vec4u, unit: u32) -> Codes { return Codes($1); }\n", id_, halves));
  if (layout_->levels.empty()) return;
  to.add_once("fn blend(a: vec4u, b: vec4u, mask: vec4u) -> vec4u { return a ^ ((a ^ b) & mask); }\n");
  to.add_once(expand("fn levels$0(codes: vec4u) -> vec4u {\n$1  return $2;\n}\n", id_,
                     unroll(layout_->bits, "  let bit$0 = ((codes >> vec4u($0)) & vec4u(0x01010101)) * 255;\n"),
                     choose_level(layout_->levels, 0, layout_->bits - 1)));
}

void weight_decoder::declare_scales(shader& to) const {
  // Scales are often subnormal halves, which a GPU may flush.
  to.add_once(R"(
fn widen_half(bits: u32) -> f32 {
  let small = f32(bits & 1023) * select(0x1p-24f, -0x1p-24f, bits >= 0x8000);
  return select(unpack2x16float(bits).x, small, (bits & 0x7c00) == 0);
}
)");
  const std::string body = print_block([&] {
    std::string units;
    for (int unit = 0; unit < 8; ++unit) {
      std::array halves{layout_->print_scales(2 * unit), layout_->print_scales(2 * unit + 1)};
      for (auto& [scale, offset] : halves)
        if (layout_->bias != 0) offset = scale * -layout_->bias;
      units +=
          expand("vec4f($0, $1, $2, $3), ", halves[0][0].text, halves[1][0].text, halves[0][1].text, halves[1][1].text);
    }
    print_statement(expand("return array($0);", units));
  });
  to.add_once(expand("fn scales$0(fine: vec4u, coarse: vec4u) -> array<vec4f, 8> {\n$1}\n", id_, body));
}

}  // namespace tgraph::webgpu::detail
