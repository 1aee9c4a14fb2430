#include <tgraph/io/gguf.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/conversation.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <new>
#include <optional>

#include "io/gguf_writer.hpp"
#include "io/model_folder.hpp"
#include "support/heap.hpp"
#include "support/synthetic_llama.hpp"
#include "support/synthetic_nextn.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

/// Fails each of the action's allocations in turn. Every attempt must throw or give the right result, and free all
/// that it took. The last has no failure.
void check_each_failure(std::invocable auto action) {
  const auto expected = action();
  int errors = 0;
  for (long failing = 0, made = 1; failing <= made; ++failing) {
    const long alive = heap::alive;
    const long first = heap::allocations;
    std::optional<bool> is_right;
    heap::failing = first + failing;
    try {
      is_right = action() == expected;
    } catch (const std::bad_alloc&) {
      ++errors;
    } catch (const error& failure) {
      ++errors;
      if (std::string_view(failure.what()).find("memory") == std::string_view::npos) is_right = false;
    }
    heap::failing = -1;
    made = heap::allocations - first;
    const long leaked = heap::alive - alive;
    if (is_right == false || leaked != 0) FAIL("allocation " << failing << " is mishandled, and leaks " << leaked);
    if (made == failing) CHECK(is_right == true);
  }
  CHECK(errors > 0);
}

struct chat_folder : model_folder {
  chat_folder() : model_folder("llama", 1) {
    save();
    write("tokenizer.json", R"({
      "added_tokens": [{"id": 3, "content": "<|im_start|>", "special": true}, {"id": 4, "content": "<|im_end|>"}],
      "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]},
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]], "unk_token": "a"}})");
    write("tokenizer_config.json", R"({"eos_token": {"content": "<|im_end|>"},
                                       "chat_template": [{"name": "default", "template": "none"}]})");
  }
};

}  // namespace

TEST_CASE("opening a folder survives each failed allocation") {
  const chat_folder folder;
  const auto format = GENERATE(std::optional<format_id>(), std::optional(format_id::q8_0));
  check_each_failure([&] { return bytes_of(open_checkpoint(folder.path(), {.quantize = format}), "output.weight"); });
}

TEST_CASE("reading a GGUF file survives each failed allocation") {
  gguf_writer writer{{{"a tensor with a long name", {2}, raw({1.0F, 2.0F})}}};
  writer.set("a setting with a long name", gguf_writer::array,
             array_of(gguf_writer::string, 1, counted("and a long value too")));
  const temporary_folder folder;
  const std::string path = folder.write("model.gguf", writer.bytes());
  check_each_failure([&] { return bytes_of(read_gguf(path), "a tensor with a long name"); });
}

TEST_CASE("a tokenizer survives each failed allocation") {
  const chat_folder folder;
  check_each_failure([&] { return tokenizer(folder.path()).encode("abba<|im_end|>", {.parse_special = true}); });
}

TEST_CASE("loading and generating survive each failed allocation") {
  const bool drafts = GENERATE(false, true);
  const checkpoint file = drafts ? synthetic_nextn().file : synthetic_llama({.layers = 1}).file;
  options wanted{.device = device::cpu, .context = 16, .threads = 1, .draft = drafts ? draft::mtp : draft::none};
  if (!drafts && GENERATE(false, true)) wanted.split = {1, 1};
  const std::vector<token> prompt{1, 2, 3};
  check_each_failure([&] {
    model loaded = load(file, wanted);
    return token_generator(loaded, {.sampling = {.temperature = 0}, .max_tokens = 2}).complete(prompt).tokens;
  });
}

TEST_CASE("a conversation goes on after each failed allocation") {
  const chat_folder folder;
  model loaded = load(open_checkpoint(folder.path()), {.device = device::cpu, .context = 256, .threads = 1});
  const tokenizer words(folder.path());
  check_each_failure([&] {
    conversation chat(loaded, words,
                      {.format = "chatml", .generation = {.sampling = {.temperature = 0}, .max_tokens = 3}});
    return chat.reply("ab").tokens;
  });
}
