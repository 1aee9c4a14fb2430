#include <tgraph/formats/quantize.hpp>
#include <tgraph/formats/supported.hpp>

#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <limits>
#include <random>
#include <thread>

#include "gguf_writer.hpp"
#include "model_folder.hpp"

namespace tgraph::testing {
namespace {

std::vector<float> gaussian(std::size_t count) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// Value `index` of a run of Q8_0 or Q4_0 blocks.
float decode(format_id format, const std::uint8_t* blocks, std::size_t index) {
  const std::uint8_t* block = blocks + index / 32 * (format == format_id::q8_0 ? 34 : 18);
  const std::size_t within = index % 32;
  const int level = format == format_id::q8_0 ? static_cast<std::int8_t>(block[2 + within])
                                              : (block[2 + within % 16] >> (within / 16 * 4) & 15) - 8;
  return detail::read_half(block) * static_cast<float>(level);
}

double nmse(const stored_tensor& got, const std::vector<float>& want) {
  double difference = 0;
  double energy = 0;
  for (std::size_t index = 0; index < want.size(); ++index) {
    difference += std::pow(decode(got.format, got.bytes.data(), index) - want[index], 2);
    energy += std::pow(want[index], 2);
  }
  return difference / energy;
}

/// Several times the size that one thread takes at a time.
std::string write_large_matrix(const temporary_folder& folder, const std::vector<float>& values) {
  return folder.write("m.gguf", gguf_writer{{{"w", {256, values.size() / 256}, raw(values)}}}.bytes());
}

constexpr std::size_t large = 256 * 5001;

TEST_CASE("Q8_0 rounds halves away from zero") {
  const std::array<float, 32> values = {254, -254, 1, -1, 0.99999994F, 5};
  std::array<std::uint8_t, 34> block{};
  REQUIRE(detail::encode_q8_0(values, block.data()));
  CHECK(block == std::array<std::uint8_t, 34>{0x00, 0x40, 127, 129, 1, 255, 0, 3});
}

TEST_CASE("Q4_0 puts the extreme value at level -8, whatever its sign") {
  const float sign = GENERATE(1.0F, -1.0F);
  std::array<float, 32> values{};
  for (int index = 0; index < 32; ++index) values[index] = sign * static_cast<float>(index * 7 % 16 - 8) / 4;
  values[31] = sign * 1.99F;
  std::array<std::uint8_t, 18> block{};
  REQUIRE(detail::encode_q4_0(values, block.data()));
  values[31] = sign * 1.75F;  // The top level is 7.
  for (std::size_t index = 0; index < 32; ++index) CHECK(decode(format_id::q4_0, block.data(), index) == values[index]);
}

TEST_CASE("encoders store zero and tiny blocks as zeros, and refuse what they cannot hold") {
  const format_id format = GENERATE(format_id::q8_0, format_id::q4_0);
  std::array<std::uint8_t, 34> block{};
  for (const float tiny : {0.0F, 1e-42F, 1e-37F}) {
    REQUIRE(detail::find_encoder(format)(std::array<float, 32>{0, tiny}, block.data()));
    CHECK(decode(format, block.data(), 1) == 0);
  }
  for (const float bad : {1e9F, -std::numeric_limits<float>::infinity(), std::numeric_limits<float>::quiet_NaN()})
    CHECK_FALSE(detail::find_encoder(format)(std::array<float, 32>{1, bad, 2}, block.data()));
}

TEST_CASE("a large matrix is quantised whole, with progress on the calling thread") {
  const auto [format, limit] = GENERATE(table<format_id, double>({{format_id::q8_0, 4e-5}, {format_id::q4_0, 9e-3}}));
  const temporary_folder folder;
  const std::vector<float> values = gaussian(large);
  std::vector<std::size_t> reports;
  const auto caller = std::this_thread::get_id();
  const auto progress = [&](std::size_t done, std::size_t total) {
    CHECK(std::this_thread::get_id() == caller);
    CHECK(total == 4 * large);
    reports.push_back(done);
  };

  const checkpoint model = open_checkpoint(write_large_matrix(folder, values), {format, progress});
  REQUIRE(model.tensors.at("w").format == format);
  CHECK(nmse(model.tensors.at("w"), values) < limit);
  REQUIRE_FALSE(reports.empty());
  CHECK(std::ranges::is_sorted(reports));
  CHECK(reports.back() == 4 * large);
}

TEST_CASE("quantising is cancelled by a progress callback that throws") {
  const temporary_folder folder;
  const std::string path = write_large_matrix(folder, gaussian(large));
  CHECK(error_of([&] { open_checkpoint(path, {format_id::q8_0, [](auto, auto) { fail("stop"); }}); }) == "stop");
}

TEST_CASE("a weight that is not finite is named when quantising") {
  const temporary_folder folder;
  std::vector<float> values = gaussian(large);
  values.back() = std::numeric_limits<float>::quiet_NaN();
  const std::string path = write_large_matrix(folder, values);
  CHECK_THAT(error_of([&] { open_checkpoint(path, {format_id::q8_0}); }),
             says(path) && says("\"w\"") && says("finite"));
}

TEST_CASE("quantising leaves vectors, ragged rows, routers and quantised matrices alone") {
  const temporary_folder folder;
  const gguf_writer file{{{"vector", {64}, raw(gaussian(64))},
                          {"ragged", {48, 2}, raw(gaussian(96))},
                          {"blk.0.ffn_gate_inp.weight", {32, 2}, raw(gaussian(64))},
                          {"packed", {32, 2}, std::string(68, 'q'), format_id::q8_0}}};
  const checkpoint model = open_checkpoint(folder.write("m.gguf", file.bytes()), {format_id::q4_0});
  for (const gguf_writer::tensor& tensor : file.tensors) {
    CHECK(model.tensors.at(tensor.name).format == tensor.format);
    CHECK(bytes_of(model, tensor.name) == tensor.bytes);
  }
}

TEST_CASE("FP8 takes the layers' matrices of whole blocks, and leaves the others to Q8_0") {
  const temporary_folder folder;
  std::vector<float> values = gaussian(3 * 256);
  for (int i = 0; i < 256; ++i) values[i] *= 1e-12F;  // Each row has a scale of its own.
  std::fill_n(values.begin() + 256, 256, 0.0F);
  const auto open = [&] {
    const gguf_writer file{{{"blk.0.ffn_up.weight", {256, 3}, raw(values)},
                            {"blk.0.ffn_down.weight", {96, 2}, raw(gaussian(192))},
                            {"output.weight", {256, 2}, raw(gaussian(512))}}};
    return open_checkpoint(folder.write("m.gguf", file.bytes()), {format_id::fp8});
  };
  const checkpoint model = open();
  CHECK(model.tensors.at("blk.0.ffn_down.weight").format == format_id::q8_0);
  CHECK(model.tensors.at("output.weight").format == format_id::q8_0);
  const stored_tensor& matrix = model.tensors.at("blk.0.ffn_up.weight");
  REQUIRE(matrix.format == format_id::fp8);
  std::vector<float> got(values.size());
  detail::formats::decode_row(matrix.format, matrix.bytes.data(), 3 * 256, got.data());
  for (std::size_t i = 0; i < values.size(); ++i)
    REQUIRE(std::abs(got[i] - values[i]) <= std::abs(values[i]) / 16 + (i < 256 ? 1e-17F : i < 512 ? 0 : 1e-5F));

  values.back() = std::numeric_limits<float>::quiet_NaN();
  CHECK_THAT(error_of(open), says("ffn_up") && says("not finite"));
}

TEST_CASE("a folder is quantised in its translated row order") {
  model_folder folder;
  const std::string dtype = GENERATE("F32", "F16", "BF16");
  for (auto& [name, tensor] : folder.tensors) tensor.dtype = dtype;
  const checkpoint plain = folder.open();
  const checkpoint model = folder.open({format_id::q8_0});
  for (const char* name : {"blk.1.attn_q.weight", "blk.1.attn_v.weight", "token_embd.weight"}) {
    REQUIRE(model.tensors.at(name).format == format_id::q8_0);
    CHECK(nmse(model.tensors.at(name), floats_of(plain, name)) < 1e-6);
  }
}

TEST_CASE("only Q8_0, Q4_0 and FP8 can be asked for") {
  CHECK_THAT(error_of([] { open_checkpoint("m.gguf", {format_id::q4_k}); }), says("Q4_K") && says("Q8_0, Q4_0 or FP8"));
}

}  // namespace
}  // namespace tgraph::testing
