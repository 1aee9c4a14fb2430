#include <tgraph/io/gguf.hpp>

#include <catch2/generators/catch_generators.hpp>

#include "gguf_writer.hpp"
#include "model_folder.hpp"
#include "support/error_kinds.hpp"

namespace tgraph::testing {
namespace {

gguf_writer declaring(const std::string& architecture) {
  return gguf_writer().set("general.architecture", gguf_writer::string, counted(architecture));
}

void check_bad_path(const std::string& path, std::initializer_list<const char*> phrases) {
  check_failure([&] { open_checkpoint(path); }, error_kind::bad_file, phrases);
}

TEST_CASE("a folder that holds one GGUF model opens") {
  const temporary_folder folder;
  const std::string first = folder.write("m-00001-of-00002.gguf", declaring("llama").shard(0, 2, 0).bytes());
  folder.write("m-00002-of-00002.gguf", gguf_writer().shard(1, 2, 0).bytes());
  folder.write("a-tower.gguf", declaring("clip").bytes());
  folder.write("._m.gguf", "from macOS");
  if (GENERATE(false, true)) folder.write("config.json", "{}");
  CHECK(open_checkpoint(folder.path() + "/").source == first);

  folder.write("other.gguf", declaring("llama").bytes());
  check_bad_path(folder.path(), {"2 GGUF models", "other.gguf"});
}

TEST_CASE("a Hugging Face folder's own weights come before a GGUF file in it") {
  const model_folder folder;
  folder.write("converted.gguf", declaring("qwen2").bytes());
  CHECK(folder.open().text("general.architecture") == "llama");
}

TEST_CASE("an adapter is refused as one") {
  const model_folder folder;
  const gguf_writer adapter = declaring("llama").set("general.type", gguf_writer::string, counted("adapter"));
  check_bad_path(folder.write("file.gguf", adapter.bytes()), {"LoRA adapter", "--lora"});

  if (GENERATE(false, true)) folder.save();
  const char* name = GENERATE("adapter_config.json", "adapter_model.safetensors");
  folder.write(name, "{}");
  check_bad_path(folder.path(), {"LoRA adapter", name});
}

TEST_CASE("YaRN lengthens the context") {
  model_folder folder;
  folder.settings["rope_scaling"] = R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 4096})";
  CHECK(folder.open().number("llama.context_length") == 16384);

  gguf_writer file = declaring("llama").set("llama.context_length", gguf_writer::u32, raw(100U));
  file.set("llama.rope.scaling.type", gguf_writer::string, counted("yarn"));
  file.set("llama.rope.scaling.factor", gguf_writer::f32, raw(2.5F));
  const checkpoint model = open_checkpoint(folder.write("file.gguf", file.bytes()));
  CHECK(model.number("llama.context_length") == 250);
  CHECK(model.number("llama.rope.scaling.original_context_length") == 100);
}

TEST_CASE("a file's fault is a bad file, and the caller's a bad argument") {
  model_folder folder;
  check_bad_path(folder.path(), {"config.json"});
  check_bad_path(folder.path("absent.gguf"), {"No such file"});
  check_bad_path(folder.write("page", web_page), {"web page"});
  check_failure([] { read_gguf(span_of("GGUF")); }, error_kind::bad_file, {"truncated"});
  check_failure([&] { folder.open({.quantize = format_id::q6_k}); }, error_kind::bad_argument, {"Q6_K"});
  const auto cancel = [](std::size_t /*done*/, std::size_t /*total*/) { fail("cancelled"); };
  check_failure([&] { folder.open({.progress = cancel}); }, error_kind::bad_argument, {"cancelled"});
  folder.settings["hidden_act"] = "\"relu\"";
  check_failure([&] { folder.open(); }, error_kind::bad_file, {"relu"});
  folder.write("hadamard_packing.json", "{}");
  check_bad_path(folder.path(), {"hadamard_packing.json"});
}

}  // namespace
}  // namespace tgraph::testing
