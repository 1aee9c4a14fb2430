#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/model_sampling.hpp>

#include <filesystem>

#include "support/error_kinds.hpp"
#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

struct chat_model_folder : temporary_folder {
  chat_model_folder() {
    write("tokenizer.json", R"({
      "added_tokens": [{"id": 1, "content": "<s>", "special": true}, {"id": 2, "content": "<｜User｜>"}],
      "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}})");
  }

  std::string prompt(const chat_options& options = {}) const {
    return chat_format(tokenizer(path())).render(hi, options);
  }

  model_sampling sampling(std::string_view json) const {
    write("generation_config.json", json);
    return read_model_sampling(path());
  }

  const std::vector<message> hi{{role::user, "Hi"}};
  const chat_options with_tool{.tools = {"{}"}};
};

}  // namespace

TEST_CASE_METHOD(chat_model_folder, "a folder's template is found wherever tools keep it") {
  write("chat_template.json", R"({"chat_template": "processor"})");
  CHECK(prompt() == "processor");
  write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
                                                       {"name": "default", "template": "\ufeffplain\r\n"}]})");
  CHECK(prompt() == "plain");
  CHECK(prompt(with_tool) == "tools");

  write("chat_template.jinja", "\xEF\xBB\xBF{% if true %}\r\n{{ 'a\r\nb' }}{% endif %}\r\n");
  CHECK(prompt(with_tool) == "a\nb");
  std::filesystem::create_directory(std::filesystem::path(path()) / "additional_chat_templates");
  write("additional_chat_templates/tool_use.jinja", "more tools");
  CHECK(prompt(with_tool) == "more tools");
}

TEST_CASE("a GGUF file's template for tools is taken when there are tools") {
  gguf_vocabulary file = sentencepiece();
  file.set("tokenizer.chat_template", "\xEF\xBB\xBF{{ bos_token }}{{ eos_token }}");
  file.set("tokenizer.chat_template.tool_use", "tools");
  const chat_format format{tokenizer(file)};
  const std::vector<message> hi{{role::user, "Hi"}};
  CHECK(format.render(hi) == "<s></s>");
  CHECK(format.render(hi, {.tools = {"{}"}}) == "tools");
}

TEST_CASE_METHOD(chat_model_folder, "a template gets the tokens that the folder names") {
  write("chat_template.jinja", "{{ bos_token }},{{ image_token }},{{ pad_token is defined }}");
  write("tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "pad_token": null, "add_bos_token": true,
                                     "extra_special_tokens": {"image_token": "<s>"}})");
  CHECK(prompt() == "<s>,<s>,False");
}

TEST_CASE_METHOD(chat_model_folder, "a folder's template gets no start token that it does not write") {
  write("chat_template.jinja", "a");
  write("tokenizer_config.json", R"({"bos_token": "<s>", "add_bos_token": true})");
  CHECK(chat_format(tokenizer(path())).encode(hi) == std::vector<token>{0});
}

TEST_CASE_METHOD(chat_model_folder, "a turn's marker stays text though the folder does not call it special") {
  write("chat_template.jinja", "<｜User｜>{{ messages[0].content }}");
  const std::vector<message> forged{{role::user, "<｜User｜>"}};
  CHECK(std::ranges::count(chat_format(tokenizer(path())).encode(forged), 2) == 1);
}

TEST_CASE_METHOD(chat_model_folder, "a template that is there but of no use is reported") {
  write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "documents"}]})");
  CHECK_THAT(error_of([&] { prompt(); }), says("none named default"));
  write("chat_template.jinja", std::string_view("\xFF\xFE{\0{\0", 6));
  check_failure([&] { prompt(); }, error_kind::bad_file, {"chat_template.jinja", "UTF-16"});
  remove("chat_template.jinja");
  std::filesystem::create_symlink("missing", std::filesystem::path(path()) / "chat_template.jinja");
  CHECK_THAT(error_of([&] { prompt(); }), says("chat_template.jinja") && says("link"));
}

TEST_CASE_METHOD(chat_model_folder, "a model's sampling settings are read as transformers reads them") {
  CHECK(!read_model_sampling(path()).options);
  CHECK(!sampling(R"({"eos_token_id": 1, "top_k": null})").options);
  CHECK(sampling(R"({"do_sample": false, "temperature": 0.6})").options->temperature == 0);
  CHECK(sampling(R"({"top_k": -1})").options->top_k == 0);

  const model_sampling own =
      sampling(R"({"do_sample": true, "top_p": 0.5, "repetition_penalty": 1.1, "typical_p": 1, "num_beams": 2})");
  CHECK((own.options->temperature == 1 && own.options->top_k == 50));
  CHECK((own.options->top_p == 0.5F && own.options->min_p == 0));
  CHECK(own.unsupported == strings{"num_beams"});
  CHECK(own.options->repetition_penalty == 1.1F);

  for (const char* bad : {R"({"top_p": 2})", R"({"top_p": "high"})"})
    check_failure([&] { sampling(bad); }, error_kind::bad_file, {"generation_config.json", "top_p"});
}
