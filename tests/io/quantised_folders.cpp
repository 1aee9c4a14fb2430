#include <tgraph/formats/supported.hpp>

#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <concepts>

#include "model_folder.hpp"
#include "support/random.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// A folder whose one down matrix, of 32 rows, is to be quantised.
struct packed_folder : model_folder {
  static constexpr int rows = 32;
  const int columns;
  const std::string stem = "model.layers.0.mlp.down_proj.";
  std::vector<float> wanted = std::vector<float>(rows * columns);
  random_numbers random{1};

  explicit packed_folder(const std::string& quantisation, int width = 96) : model_folder("llama", 1), columns(width) {
    settings["quantization_config"] = quantisation;
    tensors.erase(stem + "weight");
  }

  std::vector<float> add_scales(const char* name, const std::vector<int>& shape, int count) {
    std::vector<float> scales(count);
    for (float& each : scales) each = static_cast<float>(1 + random.below(64)) / 64;
    tensors[stem + name] = {shape, scales, "F16"};
    return scales;
  }

  /// Of a matrix of `height` by `width`, whose word `(i, j)` has the fields `field(i, j, place)`.
  void add_words(const char* name, int height, int width, int bits, std::invocable<int, int, int> auto field) {
    std::vector<std::uint32_t> words(height * width);
    for (int i = 0; i < height * width; ++i)
      for (int place = 0; place < 32 / bits; ++place)
        words[i] |= static_cast<std::uint32_t>(field(i / width, i % width, place)) << place * bits;
    tensors[stem + name] = {
        {height, width}, {}, "I32", std::string(reinterpret_cast<const char*>(words.data()), 4 * words.size())};
  }

  /// Three groups. A zero is stored less `bias`.
  void add_integers(bool is_awq, int bits, int bias, bool is_symmetric, bool is_shuffled) {
    const int each = 32 / bits;
    std::vector<int> codes(rows * columns);
    std::vector<int> zeros(3 * rows);
    for (int& code : codes) code = random.below(1 << bits);
    for (int& zero : zeros) zero = is_symmetric ? 1 << (bits - 1) : 1 + random.below((1 << bits) - 1);
    const std::vector<float> scales = add_scales("scales", {3, rows}, 3 * rows);
    const auto group = [&](int column) { return is_shuffled ? column % 3 : column / 32; };
    for (int i = 0; i < rows * columns; ++i) {
      const int own = group(i % columns) * rows + i / columns;
      wanted[i] = static_cast<float>(codes[i] - zeros[own]) * scales[own];
    }
    const auto row_of = [&](int word, int place) { return word * each + (is_awq ? place % 4 * 2 + place / 4 : place); };
    add_words("qzeros", 3, rows / each, bits,
              [&](int i, int j, int place) { return zeros[i * rows + row_of(j, place)] - bias; });
    if (is_awq)
      return add_words("qweight", columns, rows / each, bits,
                       [&](int i, int j, int place) { return codes[row_of(j, place) * columns + i]; });
    add_words("qweight", columns / each, rows, bits,
              [&](int i, int j, int place) { return codes[j * columns + i * each + place]; });
    add_words("g_idx", 1, columns, 32, [&](int /*i*/, int j, int /*place*/) { return group(j); });
  }

  void add_fp8(const char* name, const std::vector<int>& shape, int height, int width) {
    const int across = detail::divide_up(columns, width);
    const std::vector<float> scales = add_scales(name, shape, detail::divide_up(rows, height) * across);
    std::string codes;
    for (int i = 0; i < rows * columns; ++i) {
      const int code = random.below(127);
      const float size = code < 8 ? std::ldexp(static_cast<float>(code), -9)
                                  : std::ldexp(static_cast<float>(8 + code % 8), code / 8 - 10);
      codes += static_cast<char>(code + i % 2 * 128);
      wanted[i] = (i % 2 == 0 ? size : -size) * scales[i / columns / height * across + i % columns / width];
    }
    tensors[stem + "weight"] = {{rows, columns}, {}, "F8_E4M3", codes};
  }

  /// The squared error over the squared size.
  double error_as(format_id format) const {
    const checkpoint file = open();
    const stored_tensor& matrix = file.tensors.at("blk.0.ffn_down.weight");
    REQUIRE(matrix.format == format);
    REQUIRE((matrix.rows() == rows && matrix.columns() == columns));
    double error = 0;
    double size = 0;
    std::vector<float> got(columns);
    for (int i = 0; i < rows * columns; ++i) {
      if (i % columns == 0) detail::formats::decode_row(format, matrix.row(i / columns), columns, got.data());
      error += std::pow(got[i % columns] - wanted[i], 2);
      size += std::pow(wanted[i], 2);
    }
    return error / size;
  }
};

constexpr double q8_0_error = 1e-4;

}  // namespace

TEST_CASE("AWQ and GPTQ keep their four bits where their groups are in order") {
  const auto [quantisation, is_awq, bias] = GENERATE(table<const char*, bool, int>(
      {{R"({"quant_method": "awq", "version": "GEMM", "group_size": 32})", true, 0},
       {R"({"quant_method": "gptq", "bits": 4})", false, 1},
       {R"({"quant_method": "gptq", "bits": 4, "checkpoint_format": "gptq_v2"})", false, 0}}));
  packed_folder folder(quantisation);
  folder.tensors[folder.stem + "bias"] = {{32}, std::vector<float>(32)};
  folder.add_integers(is_awq, 4, bias, true, false);
  CHECK(folder.error_as(format_id::q4_0) == 0);
  folder.add_integers(is_awq, 4, bias, false, false);
  CHECK(folder.error_as(format_id::q4_1) == 0);
}

TEST_CASE("GPTQ with activation order or eight bits becomes Q8_0") {
  const int bits = GENERATE(4, 8);
  packed_folder folder(detail::concatenate(R"({"quant_method": "gptq", "bits": )", bits, "}"));
  folder.add_integers(false, bits, 1, false, bits == 4);
  CHECK(folder.error_as(format_id::q8_0) <= q8_0_error);
}

TEST_CASE("FP8 may have a scale for each block, for each row, or for all") {
  packed_folder by_block(R"({"quant_method": "fp8", "weight_block_size": [24, 64]})");
  by_block.add_fp8("weight_scale_inv", {2, 2}, 24, 64);
  CHECK(by_block.error_as(format_id::q8_0) <= q8_0_error);
  packed_folder folder(R"({"quant_method": "compressed-tensors", "format": "float-quantized"})");
  folder.tensors[folder.stem + "input_scale"] = {{}, {1}};
  folder.add_fp8("weight_scale", {32, 1}, 1, 96);
  CHECK(folder.error_as(format_id::q8_0) <= q8_0_error);
  folder.add_fp8("weight_scale", {}, 32, 96);
  CHECK(folder.error_as(format_id::q8_0) <= q8_0_error);
}

TEST_CASE("FP8 is kept exactly where every 128 columns have one scale") {
  packed_folder by_block(R"({"quant_method": "fp8", "weight_block_size": [24, 128]})", 384);
  by_block.add_fp8("weight_scale_inv", {2, 3}, 24, 128);
  CHECK(by_block.error_as(format_id::fp8) == 0);
  packed_folder folder(R"({"quant_method": "compressed-tensors", "format": "float-quantized"})", 384);
  folder.add_fp8("weight_scale", {32, 1}, 1, 384);
  CHECK(folder.error_as(format_id::fp8) == 0);
  folder.add_fp8("weight_scale", {32, 6}, 1, 64);
  CHECK(folder.error_as(format_id::q8_0) <= q8_0_error);
}

TEST_CASE("a quantised matrix whose parts disagree is refused") {
  packed_folder gptq(R"({"quant_method": "gptq", "bits": 4, "desc_act": true})");
  gptq.add_integers(false, 4, 1, true, true);
  gptq.tensors[gptq.stem + "bias"] = folder_tensor::numbered({32});
  CHECK_THAT(gptq.failure_after_save(), says("bias\" has no place"));
  gptq.tensors.at(gptq.stem + "g_idx").packed[0] = 3;
  CHECK_THAT(gptq.failure_after_save(), says("names a group that has no scales"));
  gptq.tensors.erase(gptq.stem + "g_idx");
  CHECK_THAT(gptq.failure_after_save(), says("g_idx\" is missing"));
  gptq.settings["quantization_config"] = R"({"quant_method": "gptq", "bits": 8})";
  CHECK_THAT(gptq.failure_after_save(), says("48 inputs"));
  gptq.settings["quantization_config"] = R"({"quant_method": "fp8"})";
  CHECK_THAT(gptq.failure_after_save(), says("does not suit the tensor"));

  packed_folder fp8(R"({"quant_method": "fp8", "weight_block_size": [128, 128]})");
  fp8.add_fp8("weight_scale_inv", {2, 2}, 24, 64);
  CHECK_THAT(fp8.failure_after_save(), says("has the shape [2, 2]"));
  fp8.add_fp8("weight_scale_inv", {1, 1}, 128, 128);
  fp8.tensors.at(fp8.stem + "weight").packed[7] = 127;
  CHECK_THAT(fp8.failure_after_save(), says("not finite"));
  fp8.tensors.erase(fp8.stem + "weight_scale_inv");
  CHECK_THAT(fp8.failure_after_save(), says("weight_scale\" is missing"));
}
