#include <sys/stat.h>
#include <tgraph/io/gguf.hpp>

#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "gguf_writer.hpp"

namespace tgraph::testing {
namespace {

using writer = gguf_writer;

writer three_tensors() {
  return {{{"a", {3}, raw({1, 2, 3})}, {"b", {1, 5}, raw({4, 5, 6, 7, 8})}, {"c", {4, 2}, raw(std::vector(8, 9.0F))}}};
}

void check_three_tensors(const checkpoint& file) {
  REQUIRE(file.tensors.size() == 3);
  for (const writer::tensor& tensor : three_tensors().tensors) CHECK(bytes_of(file, tensor.name) == tensor.bytes);
}

std::string error_in(const std::string& bytes) {
  std::string message = error_of([&] { read_gguf(span_of(bytes), "model.gguf"); });
  CHECK(message.starts_with("model.gguf: "));
  return message;
}

std::string error_in(const writer::tensor& tensor) { return error_in(writer{{tensor}}.bytes()); }

std::string error_at(const std::string& path) {
  return error_of([&] { read_gguf(path); });
}

/// The second of three shards holds no tensor.
struct sharded_model {
  temporary_folder folder;
  writer parts[3];

  sharded_model() {
    const auto tensors = three_tensors().tensors;
    parts[0].set("general.architecture", writer::string, counted("llama")).shard(0, 3, 3).tensors = {tensors[0]};
    parts[1].shard(1, 3, 3);
    parts[2].shard(2, 3, 3).tensors = {tensors[1], tensors[2]};
  }

  static std::string name(int number) { return "m-0000" + std::to_string(number) + "-of-00003.gguf"; }

  std::string write(int opened = 1) const {
    for (int index = 0; index < 3; ++index) folder.write(name(index + 1), parts[index].bytes());
    return folder.path(name(opened));
  }
};

TEST_CASE("GGUF settings of every type keep their values") {
  writer file{.version = GENERATE(2U, 3U)};
  file.set("u8", writer::u8, raw<std::uint8_t>(200)).set("i8", writer::i8, raw<std::int8_t>(-100));
  file.set("u16", writer::u16, raw<std::uint16_t>(60000)).set("i16", writer::i16, raw<std::int16_t>(-30000));
  file.set("u32", writer::u32, raw(4'000'000'000U)).set("i32", writer::i32, raw(-7));
  file.set("u64", writer::u64, raw(1ULL << 63)).set("i64", writer::i64, raw(-(1LL << 40)));
  file.set("f32", writer::f32, raw(0.25F)).set("f64", writer::f64, raw(0.1)).set("yes", writer::boolean, "\1");
  file.set("name", writer::string, counted("tiny"));
  file.set("words", writer::array, array_of(writer::string, 2, counted("") + counted("b")));
  const std::string bytes = file.bytes();
  const checkpoint read = read_gguf(span_of(bytes));

  const std::map<std::string, double> numbers = {{"u8", 200},   {"i8", -100}, {"u16", 60000},  {"i16", -30000},
                                                 {"u32", 4e9},  {"i32", -7},  {"u64", 0x1p63}, {"i64", -0x1p40},
                                                 {"f32", 0.25}, {"f64", 0.1}, {"yes", 1}};
  for (const auto& [key, value] : numbers) CHECK(read.number(key) == value);
  CHECK(read.text("name") == "tiny");
  CHECK(read.metadata.at("words").strings == std::vector<std::string>{"", "b"});
  CHECK(read.metadata.at("words").is_array);
  CHECK(read.source == "memory");
}

TEST_CASE("GGUF tensors return their own bytes at any alignment and header length") {
  const std::uint32_t alignment = GENERATE(1U, 16U, 24U, 64U, 4096U);
  for (std::size_t length = 0; length <= 64; ++length) {
    writer file = three_tensors();
    file.alignment = alignment;
    file.set("general.alignment", writer::u32, raw(alignment));
    const std::string bytes = file.set("filler", writer::string, counted(std::string(length, 'x'))).bytes();
    check_three_tensors(read_gguf(span_of(bytes)));
  }
}

TEST_CASE("a per-layer array is read whole, and names its key where one number is wanted") {
  const std::string key = "llama.attention.head_count_kv";
  const std::string bytes =
      writer{}.set(key, writer::array, array_of(writer::u32, 3, raw(4) + raw(2) + raw(4))).bytes();
  const checkpoint file = read_gguf(span_of(bytes));
  CHECK(file.metadata.at(key).numbers == std::vector<double>{4, 2, 4});
  CHECK_THAT(error_of([&] { file.number(key); }), says(key));
}

TEST_CASE("a copy of a checkpoint keeps the mapping alive") {
  checkpoint copy;
  {
    const temporary_folder folder;
    const checkpoint file = read_gguf(folder.write("m.gguf", three_tensors().bytes()));
    copy = file;
  }
  check_three_tensors(copy);
  CHECK(copy.tensors.at("c").extents == std::array<std::int64_t, 4>{4, 2, 1, 1});
}

TEST_CASE("a known format that has no kernels is still read, in place") {
  const std::string bytes = writer{{{"w", {256, 2}, std::string(132, 'q'), format_id{16}}}}.bytes();
  const stored_tensor tensor = read_gguf(span_of(bytes)).tensors.at("w");
  CHECK(find_format(tensor.format)->name == "IQ2_XXS");
  CHECK(tensor.row_bytes() == 66);
  CHECK(tensor.bytes.data() == span_of(bytes).data() + bytes.find("qqq"));
}

TEST_CASE("GGUF shards read as one file, whichever is opened") {
  const sharded_model model;
  const std::string path = model.write(GENERATE(1, 2, 3));
  const checkpoint file = read_gguf(path);
  check_three_tensors(file);
  CHECK(file.text("general.architecture") == "llama");
  CHECK(file.metadata.size() == 1);
  CHECK(file.source == path);
}

TEST_CASE("later GGUF shards may be padded as the first declares, or to the default") {
  const std::uint32_t declared = GENERATE(16U, 64U, 256U);
  sharded_model model;
  model.parts[0].set("general.alignment", writer::u32, raw(declared)).alignment = declared;
  model.parts[2].alignment = GENERATE(true, false) ? declared : 32;
  check_three_tensors(read_gguf(model.write(GENERATE(1, 3))));
}

TEST_CASE("a faulty set of GGUF shards names the shard at fault") {
  sharded_model model;
  SECTION("missing") {
    const std::string path = model.write();
    model.folder.remove(model.name(2));
    CHECK_THAT(error_at(path), says(model.name(2)) && says("shard 2 of 3 is missing"));
  }
  SECTION("from another model") {
    model.parts[1] = writer{}.shard(1, 3, 7);
    CHECK_THAT(error_at(model.write()), says(model.name(2)) && says("does not match"));
  }
  SECTION("repeating a tensor") {
    model.parts[2].tensors[0].name = "a";
    CHECK_THAT(error_at(model.write()), says(model.name(3)) && says("\"a\" is also in"));
  }
  SECTION("short of a tensor") {
    model.parts[2].tensors.pop_back();
    CHECK_THAT(error_at(model.write()), says("hold 2 tensors, but should hold 3"));
  }
  SECTION("renamed") {
    CHECK_THAT(error_at(model.folder.write("x.gguf", model.parts[0].bytes())), says("-00001-of-00003.gguf"));
  }
  SECTION("in memory") { CHECK_THAT(error_in(model.parts[0].bytes()), says("shard 1 of 3")); }
}

TEST_CASE("a path that is no GGUF file says what it is") {
  const temporary_folder folder;
  CHECK_THAT(error_at(folder.path("absent.gguf")), says("absent.gguf") && says("cannot open"));
  CHECK_THAT(error_at(folder.path()), says(folder.path()) && says("directory"));
  CHECK_THAT(error_at(folder.write("m.gguf", "")), says("m.gguf") && says("empty"));
  CHECK_THAT(error_at(folder.write("m.safetensors", raw(std::uint64_t{2}) + "{}")), says("Give the folder"));
  REQUIRE(::mkfifo(folder.path("pipe").c_str(), 0600) == 0);
  CHECK_THAT(error_at(folder.path("pipe")), says("not a regular file"));

  CHECK_THAT(error_in(std::string(web_page)), says("web page"));
  CHECK_THAT(error_in("\xef\xbb\xbf<HTML>"), says("web page"));
  CHECK_THAT(error_in(std::string(lfs_pointer)), says("Git LFS pointer"));
  CHECK_THAT(error_in("Entry not found\x1b"), says("not a GGUF file") && says("\"Entry not found?\""));
  CHECK_THAT(error_in("tjgg" + raw(3)), says("old GGML"));
  CHECK_THAT(error_in(writer{.version = 1}.bytes()), says("version 1 is too old"));
  CHECK_THAT(error_in(writer{.version = 4}.bytes()), says("version 4 is too new"));
  CHECK_THAT(error_in(writer{.version = 3U << 24}.bytes()), says("big-endian"));
}

TEST_CASE("a GGUF file cut at any byte is reported as truncated") {
  const std::string bytes = three_tensors().set("name", writer::string, counted("tiny")).bytes();
  for (std::size_t size = 1; size < bytes.size(); ++size)
    CHECK_THAT(error_in(bytes.substr(0, size)), says("truncated"));
}

TEST_CASE("absurd GGUF counts are refused before they take memory") {
  const std::uint64_t huge = GENERATE(1ULL << 32, ~0ULL);
  const std::string start = "GGUF" + raw(3);
  CHECK_THAT(error_in(start + raw(huge) + raw(0ULL)), says("number of tensors") && says("limit"));
  CHECK_THAT(error_in(start + raw(0ULL) + raw(huge)), says("number of settings"));
  CHECK_THAT(error_in(start + raw(0ULL) + raw(1ULL) + raw(huge)), says("length of a name"));
  CHECK_THAT(error_in(writer{}.set("k", writer::string, raw(huge)).bytes()), says("length of a string"));
  CHECK_THAT(error_in(writer{}.set("k", writer::array, array_of(writer::u8, huge, "")).bytes()), says("of an array"));
}

TEST_CASE("a bad GGUF setting is named") {
  CHECK_THAT(error_in(writer{}.set("k", writer::u8, "a").set("k", writer::u8, "b").bytes()),
             says("\"k\" appears twice"));
  CHECK_THAT(error_in(writer{}.set("k", 13, "a").bytes()), says("\"k\" has the unknown type id 13"));
  CHECK_THAT(error_in(writer{}.set("k", writer::array, array_of(writer::array, 1, "")).bytes()), says("of arrays"));
  for (const float alignment : {0.0F, -32.0F, 1.5F, 1e30F})
    CHECK_THAT(error_in(writer{}.set("general.alignment", writer::f32, raw(alignment)).bytes()), says("alignment"));
}

TEST_CASE("a bad GGUF tensor is named") {
  const writer::tensor good{"w", {1}, raw(1.0F)};
  CHECK_THAT(error_in(writer{{good, good}}.bytes()), says("\"w\" appears twice"));
  CHECK_THAT(error_in({"w", {1, 1, 1, 1, 1}, ""}), says("\"w\" has 5 dimensions"));
  CHECK_THAT(error_in({"w", {1}, "", format_id{99}}), says("\"w\" has the unknown type id 99"));
  CHECK_THAT(error_in({"w", {48, 2}, "", format_id::q8_0}), says("rows of 48") && says("Q8_0 blocks of 32"));
  CHECK_THAT(error_in({"w", {1ULL << 32, 1ULL << 32}, ""}), says("too large"));
  CHECK_THAT(error_in({"w", {0, 1ULL << 40, 1ULL << 40}, ""}), says("too large"));
  CHECK_THAT(error_in({"w", {~0ULL}, ""}), says("too large"));
  CHECK_THAT(error_in({"w", {1}, good.bytes, format_id::f32, 4}), says("not a multiple"));
  CHECK_THAT(error_in({"w", {1}, good.bytes, format_id::f32, ~31ULL}), says("impossible offset"));
}

TEST_CASE("a damaged GGUF file is refused, or its tensors lie inside it") {
  const std::string good = three_tensors().set("k", writer::array, array_of(writer::string, 1, counted("v"))).bytes();
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = good;
    for (int change = 0; change < 2; ++change) bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      const checkpoint file = read_gguf(span_of(bytes));
      for (const auto& [name, tensor] : file.tensors)
        REQUIRE(std::to_address(tensor.bytes.end()) <= span_of(bytes).data() + bytes.size());
    } catch (const error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

TEST_CASE("the conformance models are read") {
  const std::string folder = optional_data("TGRAPH_CONFORMANCE_DIR") + "/models/";
  const std::string name = GENERATE("llama-f16", "llama-kmix", "qwen35moe", "phi3", "gemma3");
  const checkpoint model = read_gguf(folder + name + ".gguf");
  const checkpoint expected = read_gguf(folder + name + ".expected.gguf");
  CHECK(model.text("general.architecture") == expected.text("architecture"));
  CHECK(model.tensors.at("token_embd.weight").rows() == expected.tensors.at("logits").columns());
}

}  // namespace
}  // namespace tgraph::testing
