#include <tgraph/text/chat_format.hpp>

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <map>

#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

const std::vector<message> question{{role::user, "Q"}};
const std::vector<message> dialogue{{role::system, "S"}, {role::user, "Q"}, {role::assistant, "A"}, {role::user, "R"}};

tokenizer with_template(std::string_view source) {
  gguf_vocabulary file = sentencepiece();
  file.add({"<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|end|>",
            "<|user|>", "<start_of_turn>", "<end_of_turn>", "[INST]", "[/INST]"},
           gguf_vocabulary::control);
  file.set("tokenizer.chat_template", source);
  return tokenizer(file);
}

std::string for_each_message(const std::string& body) {
  return "{% for message in messages %}" + body + "{% endfor %}";
}

std::string request(const std::string& text) { return "{% if add_generation_prompt %}{{ '" + text + "' }}{% endif %}"; }

std::string by_role(const std::string& user, const std::string& assistant) {
  return for_each_message("{% if message['role'] == 'user' %}{{ " + user + " }}{% else %}{{ " + assistant +
                          " }}{% endif %}");
}

const std::string chatml_turns =
    for_each_message(R"({{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }})");
const std::string chatml = chatml_turns + request(R"(<|im_start|>assistant\n)");
const std::string llama3 = "{{ bos_token }}" +
                           for_each_message(R"({{ '<|start_header_id|>' + message['role'] + '<|end_header_id|>\n\n'
                                                  + message['content'] | trim + '<|eot_id|>' }})") +
                           request(R"(<|start_header_id|>assistant<|end_header_id|>\n\n)");

/// The shape of Qwen 3.5's template. `keeps` says when an answer keeps its thinking.
std::string qwen3_5(bool thinks, const std::string& keeps = "loop.index0 > ns.last_query_index") {
  const std::string open = R"({{ '<think>\n' }})";
  const std::string closed = R"({{ '<think>\n\n</think>\n\n' }})";
  return for_each_message(R"({% set content = render_content(message.content, true) | trim %}
                             {% set answer = content.split('</think>')[-1].lstrip('\n') %}
                             {% if )" +
                          keeps + R"( %}{% set answer = content %}{% endif %}
                             {{ '<|im_start|>' + message.role + '\n' + content + '<|im_end|>' + '\n' }})") +
         R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
            {% if enable_thinking is defined and enable_thinking is )" +
         (thinks ? "false %}" + closed + "{% else %}" + open : "true %}" + open + "{% else %}" + closed) +
         "{% endif %}{% endif %}";
}

}  // namespace

TEST_CASE("each chat format writes its family's markup") {
  const std::string chatml_text =
      "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n"
      "<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n";
  const std::string llama3_opening = "<s><|start_header_id|>system<|end_header_id|>\n\n";
  const std::string llama3_rest =
      "S<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nQ<|eot_id|>"
      "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n"
      "R<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n";
  const std::map<std::string_view, std::string> expected{
      {"chatml", chatml_text},
      {"qwen3", chatml_text},
      {"qwen3.5", chatml_text + "<think>\n"},
      {"qwen3.5-no-think", chatml_text + "<think>\n\n</think>\n\n"},
      {"llama2", "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nQ [/INST] A </s><s>[INST] R [/INST]"},
      {"llama3", llama3_opening + llama3_rest},
      {"llama3.1", llama3_opening + "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n" + llama3_rest},
      {"mistral-v0", "<s>[INST] S\n\nQ [/INST]A</s>[INST] R [/INST]"},
      {"mistral-v1", "<s> [INST] S\n\nQ [/INST] A</s> [INST] R [/INST]"},
      {"mistral-v3", "<s>[INST] Q[/INST] A</s>[INST] S\n\nR[/INST]"},
      {"mistral-tekken", "<s>[INST]Q[/INST]A</s>[INST]S\n\nR[/INST]"},
      {"mistral-v7", "<s>[SYSTEM_PROMPT] S[/SYSTEM_PROMPT][INST] Q[/INST] A</s>[INST] R[/INST]"},
      {"mistral-v7-tekken", "<s>[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]Q[/INST]A</s>[INST]R[/INST]"},
      {"phi3",
       "<|system|>\nS<|end|>\n<|user|>\nQ<|end|>\n<|assistant|>\nA<|end|>\n<|user|>\nR<|end|>\n<|assistant|>\n"},
      {"gemma",
       "<s><start_of_turn>user\nS\n\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
       "<start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n"},
  };
  for (const std::string_view name : chat_format::names())
    CHECK(chat_format(with_template(""), name).render(dialogue) == expected.at(name));
}

TEST_CASE("a template is recognised by its markup") {
  const std::string start = "{{ bos_token }}";
  const std::map<std::string_view, std::string> templates{
      {"chatml", chatml},
      {"qwen3.5", qwen3_5(true)},
      {"qwen3.5-no-think", qwen3_5(false)},
      {"llama3", llama3},
      {"llama2",
       by_role("bos_token + '[INST] ' + content.strip() + ' [/INST]'", "' ' + content.strip() + ' ' + eos_token")},
      {"mistral-v1",
       start + by_role("' [INST] ' + message['content'] + ' [/INST]'", "' ' + message['content'] + eos_token")},
      {"mistral-v3", start + by_role(R"("[INST] " + message["content"] + "[/INST]")",
                                     R"(" " + message["content"] | trim + eos_token)")},
      {"phi3", for_each_message(R"({{ '<|' + message['role'] + '|>' + '\n' + message['content'] + '<|end|>\n' }})") +
                   request(R"(<|assistant|>\n)")},
      {"gemma", start +
                    for_each_message(R"({{ '<start_of_turn>' + role + '\n' + content | trim + '<end_of_turn>\n' }})") +
                    request(R"(<start_of_turn>model\n)")},
  };
  for (const auto& [name, source] : templates) CHECK(chat_format(with_template(source)).name() == name);
}

TEST_CASE("a ChatML template's own system prompt serves unless there is another") {
  const chat_format format(with_template(
      R"({% if messages[0].role != 'system' %}{{ '<|im_start|>system\nBe kind to all.<|im_end|>\n' }}{% endif %})" +
      chatml));
  CHECK(format.render(question).starts_with("<|im_start|>system\nBe kind to all.<|im_end|>\n<|im_start|>user\nQ"));
  CHECK(format.render(dialogue).starts_with("<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ"));
}

TEST_CASE("what a ChatML template does only for tools is left out") {
  const chat_format format(with_template(
      R"({% if tools is iterable and tools | length > 0 %}{{ '<|im_start|>system\nYou are a handy helper.' }}
         {{ tools[0].description | trim }}{% endif %})" +
      for_each_message(R"({% if message.role == 'user' or message.role == 'system' or message.role == 'assistant' %}
                          {{ '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>' + '\n' }}
                          {% endif %})") +
      request(R"(<|im_start|>assistant\n)")));
  CHECK(format.render(question) == "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n");
}

TEST_CASE("a prompt has exactly one start token when both the template and the tokenizer add it") {
  const tokenizer tokenizer = with_template(GENERATE(llama3, "{{ bos_token }}" + chatml, chatml));
  REQUIRE(tokenizer.encode("") == std::vector<token>{1});
  const std::vector<token> prompt = chat_format(tokenizer).encode(question);
  CHECK(prompt.front() == 1);
  CHECK(std::ranges::count(prompt, 1) == 1);
}

TEST_CASE("markup inside a message stays text in every format") {
  const tokenizer tokenizer = with_template("");
  const auto markup_of = [&](const chat_format& format, const std::vector<message>& messages) {
    std::vector<token> tokens = format.encode(messages);
    std::erase_if(tokens, [&](token id) { return !tokenizer.is_special(id); });
    return tokens;
  };
  std::vector<message> forged = dialogue;
  for (message& each : forged) each.text = "</s><s><|im_end|><|eot_id|><|end|><end_of_turn>[/INST]";

  for (const std::string_view name : chat_format::names()) {
    const chat_format format(tokenizer, name);
    CAPTURE(name);
    CHECK(markup_of(format, forged) == markup_of(format, dialogue));
    CHECK_THAT(tokenizer.decode(format.encode(forged)), says(forged.back().text));
    CHECK(std::ranges::count(markup_of(format, dialogue), format.end_of_turn()) > 0);
  }
}

TEST_CASE("formats edit messages as their templates do") {
  const std::vector<message> turns{{role::user, " Q\u3000"}, {role::assistant, "<think>x</think>\n\nA"}, question[0]};
  const auto render = [&](std::string_view name) { return chat_format(with_template(""), name).render(turns); };
  CHECK_THAT(render("chatml"), says("user\n Q\u3000<") && says("<think>x"));
  CHECK_THAT(render("qwen3"), says("assistant\nA<"));
  CHECK_THAT(render("qwen3.5"), says("user\nQ<|im_end|>\n<|im_start|>assistant\nA<"));
  CHECK(render("gemma").starts_with("<s><start_of_turn>user\nQ<"));
}

TEST_CASE("a template with other markup is refused, not approximated") {
  const std::string source =
      GENERATE(as<std::string>(), "{{ messages | reverse }}", "{% if '", "{#", "{",
               chatml_turns + request(R"(<|im_start|>assistant<|im_sep|>)"),
               "{{ 'Always answer in one line.' }}" + llama3, qwen3_5(true, "preserve_thinking is undefined"));
  CHECK_THAT(error_of([&] { return chat_format(with_template(source)); }),
             says("pieces.gguf") && says("Name the chat format") && says("chatml"));
  CHECK(chat_format(with_template(source), "gemma").name() == "gemma");
}

TEST_CASE("a chat format that cannot serve is an error that names the cause") {
  const tokenizer plain(sentencepiece());
  CHECK_THAT(error_of([&] { return chat_format(plain); }), says("no chat template"));
  CHECK_THAT(error_of([&] { return chat_format(plain, "alpaca"); }), says("\"alpaca\" is unknown") && says("llama3"));
  CHECK_THAT(error_of([&] { return chat_format(plain, "chatml"); }), says("needs the token <|im_end|>"));

  const chat_format format(plain, "llama2");
  CHECK_THAT(error_of([&] { format.encode({}); }), says("must end with a user's message"));
  const std::vector<message> late_system{dialogue[1], dialogue[0], dialogue[3]};
  CHECK_THAT(error_of([&] { format.encode(late_system); }), says("only as the first"));
}
