#include <catch2/generators/catch_generators.hpp>

#include "model_folder.hpp"

namespace tgraph::testing {
namespace {

const std::string first_shard = "model-00001-of-00002.safetensors";
const std::string second_shard = "model-00002-of-00002.safetensors";
const std::string index_name = "model.safetensors.index.json";

void save_shards(const model_folder& folder, bool with_index, const std::string& first = first_shard,
                 const std::string& second = second_shard) {
  folder_tensors shards[2];
  std::string places;
  for (const auto& [name, tensor] : folder.tensors) {
    const bool is_second = name.starts_with("model.layers.1");
    shards[is_second ? 1 : 0][name] = tensor;
    places += (places.empty() ? "\"" : ",\"") + name + "\": \"" + (is_second ? second : first) + "\"";
  }
  folder.write("config.json", folder.config_text());
  folder.write(first, safetensors_file(shards[0]));
  folder.write(second, safetensors_file(shards[1]));
  if (with_index) folder.write(index_name, R"({"metadata": {}, "weight_map": {)" + places + "}}");
}

void check_same_tensors(const checkpoint& got, const checkpoint& want) {
  REQUIRE(got.tensors.size() == want.tensors.size());
  for (const auto& [name, tensor] : want.tensors) CHECK(floats_of(got, name) == floats_of(want, name));
}

std::string error_in(const std::string& name, std::string_view bytes) {
  const model_folder folder;
  folder.save();
  folder.write(name, bytes);
  std::string message = folder.failure();
  CHECK_THAT(message, says(name + ": "));
  return message;
}

std::string error_in_entry(const std::string& entry) {
  return error_in("model.safetensors", safetensors_file("{\"w\": " + entry + "}", std::string(16, '\0')));
}

TEST_CASE("matrices keep their dtype, and vectors become F32") {
  const auto [dtype, format] =
      GENERATE(table<std::string, format_id>({{"F16", format_id::f16}, {"BF16", format_id::bf16}}));
  model_folder folder;
  for (auto& [name, tensor] : folder.tensors) tensor.dtype = dtype;
  const checkpoint model = folder.open();
  check_same_tensors(model, model_folder().open());
  for (const auto& [name, tensor] : model.tensors)
    CHECK(tensor.format == (tensor.rows() == 1 ? format_id::f32 : format));
}

TEST_CASE("safetensors shards read as one file, with or without an index") {
  const model_folder folder;
  const bool with_index = GENERATE(true, false);
  SECTION("numbered, beside a second copy of the weights") {
    save_shards(folder, with_index);
    folder.write("consolidated.safetensors", "not to be read");
  }
  SECTION("named freely") {
    save_shards(folder, with_index, "a.safetensors", "b.safetensors");
    folder.write("._a.safetensors", "not to be read");
  }
  check_same_tensors(open_checkpoint(folder.path() + "/"), model_folder().open());
}

TEST_CASE("a missing safetensors shard is named, with or without an index") {
  const model_folder folder;
  save_shards(folder, GENERATE(true, false));
  const std::string missing = GENERATE(first_shard, second_shard);
  folder.remove(missing);
  CHECK_THAT(folder.failure(), says(missing) && says("missing"));
}

TEST_CASE("shards that disagree with each other or with the index are refused") {
  const model_folder folder;
  save_shards(folder, true);
  SECTION("a repeated tensor") {
    folder.write(second_shard, safetensors_file(folder.tensors));
    CHECK_THAT(folder.failure(), says(second_shard) && says("is also in"));
  }
  SECTION("an absent tensor") {
    folder.write(second_shard, safetensors_file({}));
    CHECK_THAT(folder.failure(), says(second_shard) && says("does not hold the tensor"));
  }
  SECTION("a file in another folder") {
    folder.write(index_name, R"({"weight_map": {"w": "../w.safetensors"}})");
    CHECK_THAT(folder.failure(), says("same folder"));
  }
  SECTION("no map") {
    folder.write(index_name, "{}");
    CHECK_THAT(folder.failure(), says("weight_map"));
  }
}

TEST_CASE("a path that is no model folder says what is needed") {
  const model_folder folder;
  CHECK_THAT(folder.failure(), says("no config.json"));
  folder.write("config.json", folder.config_text());
  CHECK_THAT(folder.failure(), says("no .safetensors file"));
  folder.save();
  CHECK_THAT(error_of([&] { open_checkpoint(folder.path("model.safetensors")); }), says("Give the folder"));
}

TEST_CASE("what a failed download leaves in a folder is recognised") {
  const std::string name = GENERATE("config.json", "model.safetensors");
  CHECK_THAT(error_in(name, ""), says("empty"));
  CHECK_THAT(error_in(name, web_page), says("web page"));
  CHECK_THAT(error_in(name, lfs_pointer), says("Git LFS pointer"));
  CHECK_THAT(error_in(name, "Entry not found"), says("not a safetensors file") || says("not valid JSON"));
}

TEST_CASE("a safetensors file cut at any byte is reported as truncated") {
  const std::string bytes = safetensors_file({{"w", folder_tensor::numbered({3, 2})}});
  for (std::size_t size = 1; size < bytes.size(); ++size)
    CHECK_THAT(error_in("model.safetensors", bytes.substr(0, size)), says("truncated"));
  CHECK_THAT(error_in("model.safetensors", raw(~0ULL) + "{}"), says("truncated"));
}

TEST_CASE("a bad safetensors entry is named") {
  const auto error_for = [](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return error_in_entry("{\"dtype\": " + dtype + ", \"shape\": " + shape + ", \"data_offsets\": " + offsets + "}");
  };
  const std::string f32 = "\"F32\"";
  CHECK_THAT(error_in_entry("7"), says("\"w\" has no \"dtype\""));
  CHECK_THAT(error_for("\"F8_E4M3\"", "[4]", "[0, 4]"), says("\"w\" has the dtype \"F8_E4M3\""));
  CHECK_THAT(error_for(f32, "[-1]", "[0, 4]"), says("shape [-1]"));
  CHECK_THAT(error_for(f32, "[1, 1, 1, 1, 1]", "[0, 4]"), says("5 dimensions"));
  CHECK_THAT(error_for(f32, "[4294967296, 4294967296]", "[0, 0]"), says("too large"));
  for (const char* offsets : {"[0, 8]", "[4, 0]", "[0]", "[0, 4.5]", "null"})
    CHECK_THAT(error_for(f32, "[1]", offsets), says("data_offsets"));
  CHECK_THAT(error_for(f32, "[1]", "[18446744073709551608, 18446744073709551612]"), says("impossible offset"));

  const std::string entry = R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 8]})";
  CHECK_THAT(error_in_entry(entry + ", \"v\": " + entry), says("overlap"));
  CHECK_THAT(error_in_entry(entry + ", \"w\": " + entry), says("\"w\" appears twice"));
}

TEST_CASE("a config with a byte-order mark and CRLF reads the same") {
  const model_folder folder;
  const checkpoint plain = folder.open();
  std::string text = "\xef\xbb\xbf";
  for (const char letter : folder.config_text()) text += letter == '\n' ? "\r\n" : std::string(1, letter);
  folder.write("config.json", text);

  const checkpoint model = open_checkpoint(folder.path());
  for (const auto& [key, value] : plain.metadata) CHECK(model.metadata.at(key).numbers == value.numbers);
}

TEST_CASE("malformed or outsized JSON names its cause") {
  CHECK_THAT(error_in("config.json", "{\n\"a\": 1,\n}"), says("not valid JSON") && says("line 3"));
  CHECK_THAT(error_in("config.json", "{\"a\": 1e999}"), says("not valid JSON"));
  CHECK_THAT(error_in("config.json", "[]"), says("should be an object"));
  CHECK_THAT(error_in("config.json", std::string("\xff\xfe{\0}\0", 6)), says("UTF-16"));
  CHECK_THAT(error_in("config.json", std::string(1'000'000, '[')), says("nested deeper"));

  std::string many = "[";
  for (int index = 0; index < 1 << 22; ++index) many += "0,";
  CHECK_THAT(error_in("config.json", many + "0]"), says("more values"));
}

}  // namespace
}  // namespace tgraph::testing
