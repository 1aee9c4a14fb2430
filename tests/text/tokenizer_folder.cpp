#include <catch2/generators/catch_generators.hpp>

#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr std::string_view document = R"({
  "added_tokens": [{"id": 5, "content": "<s>", "special": true}, {"id": 6, "content": "<e>", "special": false},
                   {"id": 7, "content": "<f>", "special": true}],
  "normalizer": null,
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "post_processor": null,
  "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4}, "merges": ["a b", ["Ġ", "ab"]]}
})";

struct tokenizer_folder : temporary_folder {
  tokenizer_folder() { write("tokenizer.json", document); }

  void edit(std::string_view from, std::string_view to) const {
    write("tokenizer.json", std::string(document).replace(document.find(from), from.size(), to));
  }
  tokenizer read() const { return tokenizer(path()); }
  std::string failure() const {
    return file_error_of([&] { read(); });
  }
};

}  // namespace

TEST_CASE_METHOD(tokenizer_folder, "tokenizer.json alone is enough, with merges in either spelling") {
  CHECK(read().encode("ab ab<e>") == std::vector<token>{3, 4, 6});
  CHECK(read().stop_tokens().empty());

  checkpoint opened;
  opened.source = path();
  CHECK(tokenizer(opened).encode("ab") == std::vector<token>{3});
}

TEST_CASE_METHOD(tokenizer_folder, "the start and stop tokens come from the files beside tokenizer.json") {
  write("tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "eos_token": "<e>", "add_bos_token": true})");
  write("generation_config.json", R"({"eos_token_id": [6, 7, 99]})");
  const tokenizer tokenizer = read();
  CHECK(tokenizer.encode("ab") == std::vector<token>{5, 3});
  CHECK(pieces_of(tokenizer, tokenizer.stop_tokens()) == strings{"<e>", "<f>"});
  CHECK(tokenizer.is_special(6));
}

TEST_CASE_METHOD(tokenizer_folder, "a multimodal model's stop token is in its text_config") {
  write("config.json", R"({"text_config": {"eos_token_id": 7}})");
  const tokenizer tokenizer = read();
  CHECK(pieces_of(tokenizer, tokenizer.stop_tokens()) == strings{"<f>"});
}

TEST_CASE_METHOD(tokenizer_folder, "the post-processor may add the start token") {
  edit(R"("post_processor": null)", R"("post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}], "special_tokens": {"<s>": {"ids": [5]}}})");
  CHECK(read().encode("ab") == std::vector<token>{5, 3});
}

TEST_CASE_METHOD(tokenizer_folder, "the post-processor's end token is added on request") {
  edit(R"("post_processor": null)",
       GENERATE(
           R"("post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 5], "sep": ["<f>", 7]})",
           R"("post_processor": {"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [5]}, "f": {"ids": [7]}},
          "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "f"}}]})"));
  CHECK(read().encode("ab") == std::vector<token>{5, 3});
  CHECK(read().encode("ab", {.add_end = true}) == std::vector<token>{5, 3, 7});
}

TEST_CASE_METHOD(tokenizer_folder, "an older folder names its start and stop tokens in special_tokens_map.json") {
  write("special_tokens_map.json", R"({"bos_token": "<s>", "eos_token": {"content": "<g>"}})");
  write("added_tokens.json", R"({"<h>": 9, "<g>": 8})");
  const tokenizer tokenizer = read();
  CHECK(tokenizer.start_token() == 5);
  CHECK(pieces_of(tokenizer, tokenizer.stop_tokens()) == strings{"<g>"});
  CHECK(tokenizer.encode("<g><h>", {.parse_special = true}) == std::vector<token>{8, 9});
}

TEST_CASE_METHOD(tokenizer_folder, "a letter that serves for padding can still be written") {
  write("tokenizer_config.json", R"({"pad_token": "b"})");
  CHECK(read().decode(read().encode("ba")) == "ba");
}

TEST_CASE_METHOD(tokenizer_folder, "a normalizer that blows the text up is stopped") {
  const std::string step = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaaaaaaaaaa"})";
  edit(R"("normalizer": null)",
       R"("normalizer": {"type": "Sequence", "normalizers": [)" + repeated(step + ",", 1000) + step + "]}");
  CHECK_THAT(file_error_of([&] { read().encode("a"); }), says(path()) && says("times as long"));
}

TEST_CASE_METHOD(tokenizer_folder, "the chat template is a file, a setting or the default of a list") {
  write("tokenizer_config.json", R"({"chat_template": "setting"})");
  CHECK(read().chat_template() == "setting");
  write("tokenizer_config.json",
        R"({"chat_template": [{"name": "default", "template": "plain"}, {"name": "tools", "template": "other"}]})");
  CHECK(read().chat_template() == "plain");
  write("chat_template.jinja", "\xEF\xBB\xBFone\r\ntwo");
  CHECK(read().chat_template() == "one\ntwo");
}

TEST_CASE_METHOD(tokenizer_folder, "a byte-order mark and CRLF change nothing") {
  std::string saved = "\xEF\xBB\xBF";
  for (const char letter : document) saved += letter == '\n' ? std::string("\r\n") : std::string(1, letter);
  write("tokenizer.json", saved);
  CHECK(read().encode("ab ab") == std::vector<token>{3, 4});
}

TEST_CASE_METHOD(tokenizer_folder, "a tokenizer.json that cannot be followed is an error that names the cause") {
  const auto [from, to, cause] = GENERATE(table<const char*, const char*, const char*>({
      {R"("BPE")", R"("WordLevel")", "\"WordLevel\" is not supported"},
      {R"("ByteLevel")", R"("UnicodeScripts")", "\"UnicodeScripts\" is not supported"},
      {R"("normalizer": null)", R"("normalizer": {"type": "Novel"})", "\"Novel\" is not supported"},
      {R"("normalizer": null)", R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"})", "base64"},
      {R"("normalizer": null)", R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "CAAAAA=="})",
       "damaged"},
      {R"("ByteLevel")", R"("Split", "pattern": {"Regex": "[a-z&&b]"})", "combines sets"},
      {R"("ByteLevel")", R"("Split", "behavior": "Isolated", "pattern": {"Regex": "(a"})", "\"(a\" is invalid"},
      {R"("a": 0)", R"("a": -1)", "token id -1"},
      {R"("a": 0)", R"("a": 4000000000)", "token id 4000000000"},
      {R"("a b")", R"("b a")", "needs a token that is missing"},
      {R"("a b")", "3", "not laid out as a tokenizer"},
      {R"("vocab")", R"("words")", "vocab"},
      {"]]}", "", "not valid JSON"},
  }));
  edit(from, to);
  CHECK_THAT(failure(), says(path("tokenizer.json")) && says(cause));
}

TEST_CASE_METHOD(tokenizer_folder, "a missing or mistaken file is an error that names it") {
  write("tokenizer_config.json", R"({"eos_token": 7})");
  CHECK_THAT(failure(), says("tokenizer_config.json") && says("eos_token"));
  write("tokenizer_config.json", R"({"added_tokens_decoder": {"x": {"content": "<g>"}}})");
  CHECK_THAT(failure(), says("tokenizer_config.json") && says("added_tokens_decoder"));
  remove("tokenizer_config.json");
  write("added_tokens.json", R"({"<g>": "8"})");
  CHECK_THAT(failure(), says("added_tokens.json") && says("<g>"));
  remove("added_tokens.json");
  std::filesystem::create_symlink("absent", path("special_tokens_map.json"));
  CHECK_THAT(failure(), says("special_tokens_map.json") && says("link"));
  write("tokenizer.json", lfs_pointer);
  CHECK_THAT(failure(), says("git lfs pull"));
  remove("tokenizer.json");
  CHECK_THAT(failure(), says("no tokenizer.json"));
}
