#include <tgraph/cpu/matmul/kernels.hpp>

#include <algorithm>
#include <cmath>

#include "support/instruction_sets.hpp"
#include "support/synthetic.hpp"

using namespace tgraph;
using namespace tgraph::testing;
using namespace tgraph::cpu::detail;

namespace {

/// Activations that 8 bits hold exactly, in both of the forms that the kernels take.
struct activations {
  int tokens;
  std::size_t stride;
  std::vector<float> values;
  std::vector<coded_chunk> chunks;

  activations(int count, int columns, instruction_set set, std::invocable<int> auto code_of)
      : tokens(count),
        stride(round_up(columns, chunk_columns)),
        values(count * stride),
        chunks(values.size() / chunk_columns) {
    for (int token = 0; token < tokens; ++token) {
      float* own = &values[token * stride];
      for (int i = 0; i < columns; ++i) own[i] = std::ldexp(i % 32 == 0 ? 127.0F : code_of(i), i / 32 % 3 - 7);
      for (int i = 0; i < columns; i += chunk_columns)
        quantiser(set)(own + i, chunks[i / chunk_columns * tokens + token]);
    }
  }
};

/// The worst of all kernels, relative to the length of the products' terms.
double worst_error(const stored_tensor& matrix, const activations& x, instruction_set set) {
  const matmul_kernels kernels = kernels_for(matrix.format, set);
  const weight_rows rows(matrix.format, matrix.row(0), static_cast<int>(matrix.rows()),
                         static_cast<int>(matrix.columns()));
  const coded_inputs coded{x.chunks.data(), x.tokens};
  const float_inputs floats{x.values.data(), x.tokens, x.stride};
  std::vector<float> of_floats(x.tokens * weight_rows::most);
  std::vector<float> of_codes = of_floats;
  kernels.float_panels(rows, floats, of_floats.data());
  if (kernels.coded_panels != nullptr) kernels.coded_panels(rows, coded, of_codes.data());

  double worst = 0;
  for (int row = 0; row < rows.count; ++row) {
    const std::vector<float> weights = decoded_row(matrix, row);
    for (int token = 0; token < x.tokens; ++token) {
      double wanted = 0;
      double squares = 1e-30;
      for (int i = 0; i < rows.columns; ++i) {
        const double term = double{weights[i]} * *floats.at(token, i);
        wanted += term;
        squares += term * term;
      }
      const int place = token * weight_rows::most + row;
      const float alone = kernels.float_dot != nullptr
                              ? kernels.float_dot(rows.at(row, 0), floats.at(token, 0), rows.columns)
                              : kernels.coded_dot(rows, row, coded, token);
      for (const float found : {alone, of_floats[place], kernels.coded_panels != nullptr ? of_codes[place] : alone})
        worst = std::isnan(found) ? INFINITY : std::max(worst, std::abs(found - wanted) / std::sqrt(squares));
    }
  }
  return worst;
}

}  // namespace

TEST_CASE("unpacking gives a chunk's decoded values") {
  for (const format_id format : supported_formats) {
    if (!find_format(format)->has_integer_codes()) continue;
    INFO(name_of(format));
    constexpr int columns = 256 * 256;  // Enough to meet nearly every entry of a codebook.
    synthetic made;
    made.add_random("row", columns, 1, format);
    const weight_rows row(format, made.file.tensors.at("row").row(0), 1, columns);
    std::vector<float> values;
    for (int column = 0; column < columns; column += chunk_columns) {
      unpacked_chunk own;
      row.unpack(row.at(0, column), chunk_columns, own);
      for (int i = 0; i < chunk_columns; ++i) values.push_back(own.scales[i / 16] * own.codes[i] + own.offsets[i / 16]);
    }
    CHECK(values == decoded_row(made.file.tensors.at("row")));
  }
}

TEST_CASE("every instruction set multiplies every format") {
  const instruction_set set = each_instruction_set();
  for (const format_id format : supported_formats)
    for (const auto& [blocks, rows] : {std::pair{1, 64}, {3, 1}, {8, 19}, {11, 37}}) {
      const int block = find_format(format)->block_values;
      const int columns = block == 1 ? 37 * blocks : block * blocks;
      CAPTURE(set, name_of(format), columns, rows);
      synthetic made;
      made.add_matrix("weights", columns, rows, format);
      const activations x(7, columns, set,
                          [&](int /*column*/) { return static_cast<float>(made.random.below(255) - 127); });
      CHECK(worst_error(made.file.tensors.at("weights"), x, set) <= 2e-5);
    }
}

TEST_CASE("sums of the largest codes do not overflow") {
  const instruction_set set = each_instruction_set();
  // Each format's bytes of codes, and one whose codes are all the largest.
  const std::tuple<format_id, int, int, byte> cases[] = {
      {format_id::q4_k, 16, 144, 0xff}, {format_id::q5_k, 16, 176, 0xff}, {format_id::q6_k, 0, 192, 0xff},
      {format_id::q3_k, 0, 96, 0xff},   {format_id::q8_0, 2, 34, 0x7f},   {format_id::iq4_nl, 2, 18, 0xff},
      {format_id::mxfp4, 1, 17, 0x77}};
  for (const auto& [format, first, end, largest] : cases) {
    CAPTURE(set, name_of(format));
    const int columns = find_format(format)->block_values;
    synthetic made;
    made.add_matrix("weights", columns, 1, format);
    const stored_tensor& weights = made.file.tensors.at("weights");
    std::fill(const_cast<byte*>(weights.row(0)) + first, const_cast<byte*>(weights.row(0)) + end, largest);
    CHECK(worst_error(weights, activations(7, columns, set, [](int /*column*/) { return 127.0F; }), set) <= 2e-5);
  }
}

TEST_CASE("a NaN among the activations stays one") {
  float values[chunk_columns] = {1, NAN};
  coded_chunk coded;
  quantiser(each_instruction_set())(values, coded);
  CHECK(std::isnan(coded.runs.scales[0]));
  CHECK(coded.runs.scales[1] == 0);
}
