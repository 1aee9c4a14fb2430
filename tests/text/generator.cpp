#include <tgraph/text/conversation.hpp>
#include <tgraph/text/engine.hpp>
#include <tgraph/text/generator.hpp>

#include <algorithm>
#include <deque>
#include <memory>
#include <numeric>

#include "support/error_kinds.hpp"
#include "vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr token turn_start = 256, turn_end = 257, text_end = 258, padding = 259;

/// Favours the tokens of `script` in turn, and then the end of the text. Its padding scores higher still.
struct scripted_backend : detail::backend {
  explicit scripted_backend(int context) {
    report.model.vocabulary = token_limit = padding + 1;
    report.model.context = context;
    report.model.batch = 8;
    report.model.sequences = 2;
    report.model.cache_tokens = 4 * detail::round_up(context, detail::page_positions);
    report.model.cached_prefixes = 2;
  }

  std::span<const float> run(const detail::step& step) override {
    for (const detail::step_row& row : step.rows) {
      cache.resize(row.index);
      cache.push_back(row.token);
      ++rows_run;
    }
    if (step.outputs.empty()) return {};
    logits.assign(padding + 1, 0);
    logits[padding] = 2;
    logits[script.empty() ? text_end : script.front()] = 1;
    if (!script.empty()) script.pop_front();
    return logits;
  }
  void map_page(std::size_t /*entry*/, int /*page*/) override {}
  void copy_block(detail::block_kind /*kind*/, int /*from*/, int /*to*/) override {}

  void say(std::string_view text) {
    for (const char value : text) script.push_back(static_cast<unsigned char>(value));
  }

  std::deque<token> script;
  std::vector<token> cache;
  std::vector<float> logits;
  int rows_run = 0;
};

struct scripted_model {
  static constexpr int context = 100;

  scripted_backend* backend = new scripted_backend(context);
  tgraph::model model{std::unique_ptr<detail::backend>(backend)};
  tgraph::tokenizer tokenizer{
      byte_level().add({"<|im_start|>", "<|im_end|>", "<|endoftext|>"}, gguf_vocabulary::control)};

  generation complete(std::string_view prompt, const generation_options& options, const text_callback& on_text = {}) {
    return generator(model, tokenizer, options).complete(prompt, on_text);
  }
};

}  // namespace

TEST_CASE_METHOD(scripted_model, "a generator streams whole characters until a stop token") {
  backend->say("a€");
  backend->script.push_back(turn_start);
  strings streamed;
  const generation answer = complete("a long prompt", {}, [&](std::string_view text) { streamed.emplace_back(text); });
  CHECK(streamed == strings{"a", "€"});
  CHECK(answer.text == "a€");
  CHECK(answer.tokens == std::vector<token>{'a', 0xE2, 0x82, 0xAC, turn_start});
  CHECK(answer.reason == stop_reason::stop_token);
  CHECK(answer.prompt_tokens == 13);
  CHECK(tokenizer.decode(backend->cache) == "a long prompta€");
}

TEST_CASE_METHOD(scripted_model, "a generator says why it stopped") {
  backend->say("ab€d");
  const auto check = [](const generation& answer, std::string_view text, stop_reason reason) {
    CHECK(answer.text == text);
    CHECK(answer.reason == reason);
  };
  SECTION("the caller's stop token") { check(complete("x", {.stop_tokens = {'b'}}), "a", stop_reason::stop_token); }
  SECTION("the limit") { check(complete("x", {.max_tokens = 3}), "ab\uFFFD", stop_reason::token_limit); }
  SECTION("a limit of none") { check(complete("x", {.max_tokens = 0}), "", stop_reason::token_limit); }
  SECTION("the context") { check(complete(std::string(context - 2, 'x'), {}), "ab", stop_reason::context_full); }
  SECTION("the callback") {
    check(complete("x", {}, [](std::string_view text) { return text != "b"; }), "ab", stop_reason::cancelled);
  }
}

TEST_CASE_METHOD(scripted_model, "a generator runs only what its cache lacks") {
  generator generator(model, tokenizer);
  CHECK(generator.complete("abcdef").cached_tokens == 0);
  CHECK(generator.complete("abcxy").cached_tokens == 3);
  CHECK(generator.complete("abcxy").cached_tokens == 4);
  CHECK(backend->rows_run == 6 + 2 + 1);
  CHECK(tokenizer.decode(backend->cache) == "abcxy");
}

TEST_CASE_METHOD(scripted_model, "a generator can be cancelled within its prompt, and then goes on from there") {
  const std::string prompt(30, 'a');
  int steps_allowed = 2;
  generator writer(model, tokenizer, {.keep_going = [&] { return steps_allowed-- > 0; }});
  backend->say("ok");
  const generation cancelled = writer.complete(prompt);
  CHECK((cancelled.reason == stop_reason::cancelled && cancelled.tokens.empty()));
  CHECK(backend->rows_run == 16);

  steps_allowed = 2;
  const generation finished = writer.complete(prompt);
  CHECK((finished.text == "ok" && finished.cached_tokens == 16));
}

TEST_CASE_METHOD(scripted_model, "the seed decides a sampled text") {
  const auto sample = [&](std::uint64_t seed) {
    return complete("x", {.sampling = {.temperature = 1, .seed = seed}, .max_tokens = 20}).tokens;
  };
  CHECK(sample(1) == sample(1));
  CHECK(sample(1) != sample(2));
}

TEST_CASE_METHOD(scripted_model, "a bad prompt or limit is an error that names the cause") {
  CHECK_THAT(error_of([&] { complete("", {}); }), says("empty"));
  check_failure([&] { complete(std::string(context + 1, 'x'), {}); }, error_kind::context_full,
                {"101", "context of 100"});
  CHECK_THAT(error_of([&] { complete("x", {.max_tokens = -1}); }), says("max_tokens"));
  CHECK_THAT(error_of([&] { generator(model, tokenizer).complete(std::vector<token>{999}); }), says("999"));
}

TEST_CASE_METHOD(scripted_model, "a conversation keeps its turns, and runs each once") {
  conversation chat(model, tokenizer, {.system = "S", .format = "chatml"});
  backend->say("A");
  backend->script.push_back(turn_end);
  const generation first = chat.reply("Q");
  CHECK(first.text == "A");

  const generation second = chat.reply("R");
  CHECK(second.cached_tokens == first.prompt_tokens + 1);
  CHECK(backend->rows_run == second.prompt_tokens);
  CHECK(tokenizer.decode(backend->cache) == "system\nS\nuser\nQ\nassistant\nA\nuser\nR\nassistant\n");
  CHECK(chat.messages().size() == 5);

  chat.messages().clear();
  chat.reply("T");
  CHECK(tokenizer.decode(backend->cache) == "user\nT\nassistant\n");
}

TEST_CASE_METHOD(scripted_model, "a reply that fails leaves the conversation as it was") {
  conversation chat(model, tokenizer, {.format = "chatml"});
  CHECK_THAT(error_of([&] { chat.reply(std::string(context, 'x')); }), says("context"));
  backend->say("ab");
  CHECK(error_of([&] { chat.reply("Q", [](std::string_view) { fail("the reader left"); }); }) == "the reader left");
  CHECK(chat.messages().empty());

  CHECK(chat.reply("Q").text == "b");
  CHECK(tokenizer.decode(backend->cache) == "user\nQ\nassistant\nb");
}

TEST_CASE_METHOD(scripted_model, "a conversation answers a tool's result, and goes on with a begun answer") {
  const char* source =
      "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|im_end|>{% endfor %}"
      "{{ 'a:' if add_generation_prompt }}";
  conversation chat(model, chat_format::from_template(tokenizer, source));
  chat.messages() = {{role::tool, "T"}};
  backend->say("A");
  backend->script.push_back(turn_end);
  CHECK(chat.respond().text == "A");

  backend->say("B");
  CHECK(chat.respond().text == "B");
  CHECK(tokenizer.decode(backend->cache) == "t:Ta:AB");
  CHECK((chat.messages().size() == 2 && chat.messages().back().text == "AB"));
}

TEST_CASE_METHOD(scripted_model, "an answer ends before its first stop string, of which no part is streamed") {
  const auto check = [&](std::string_view said, const strings& stops, const strings& wanted, stop_reason reason) {
    backend->script.clear();
    backend->say(said);
    strings streamed;
    const generation answer =
        complete("x", {.stop_strings = stops}, [&](std::string_view text) { streamed.emplace_back(text); });
    CHECK(streamed == wanted);
    CHECK(answer.text == std::accumulate(wanted.begin(), wanted.end(), std::string()));
    CHECK(answer.reason == reason);
  };
  check("aEND!", {"END"}, {"a"}, stop_reason::stop_string);
  check("aENENDb", {"END"}, {"a", "EN"}, stop_reason::stop_string);
  check("aEN", {"END"}, {"a", "EN"}, stop_reason::stop_token);
  check("abcd", {"abcd", "bc"}, {"a"}, stop_reason::stop_string);
  check("€₭€", {"₭€"}, {"€"}, stop_reason::stop_string);
  CHECK_THAT(error_of([&] { complete("x", {.stop_strings = {""}}); }), says("stop string"));
}

TEST_CASE_METHOD(scripted_model, "one reply can have other settings") {
  conversation chat(model, tokenizer, {.format = "chatml", .generation = {.max_tokens = 1}});
  backend->say("abcde");
  CHECK(chat.reply("Q", {.max_tokens = 3}, {}).text == "abc");
  CHECK(chat.reply("R").text == "d");
}

TEST_CASE_METHOD(scripted_model, "an engine's events have the text of their requests") {
  engine served(model, tokenizer);
  backend->say("a€b");
  const request_id id = served.submit("x", {.stop_strings = {"b"}});
  std::string streamed;
  while (served.wait())
    for (const event& next : served.poll()) {
      streamed += next.text;
      CHECK(next.request == id);
      if (next.answer) CHECK((next.answer->text == streamed && next.answer->reason == stop_reason::stop_string));
    }
  CHECK(streamed == "a€");
}

TEST_CASE_METHOD(scripted_model, "a recurrent model's next turn starts at the boundary, if its reasoning was dropped") {
  backend->report.model.is_recurrent = true;
  const char* source =
      "{% for m in messages %}{{ m.role[0] }}:{{ m.content.split('!')[-1] }}<|im_end|>{% endfor %}"
      "{{ 'a:?' if add_generation_prompt }}";
  conversation chat(model, chat_format::from_template(tokenizer, source));
  backend->say("hmm!A");
  const generation first = chat.reply("A question");
  CHECK(chat.reply("Another").cached_tokens == first.prompt_tokens - 3);
}

TEST_CASE_METHOD(scripted_model, "a conversation with tools returns calls, and keeps them for the template") {
  const char* jinja =
      "{# <tool_call> </think> #}{% for m in messages %}{{ m.reasoning_content }}/{{ m.content }}"
      "{% for c in m.tool_calls or [] %}({{ c.function.arguments.a }}){% endfor %};{% endfor %}";
  conversation chat(model, chat_format::from_template(tokenizer, jinja), {.stop_strings = {"m"}},
                    {.tools = {R"({"name": "f"})"}});
  backend->say(R"(<think>hm</think>So.<tool_call>{"name":"f","arguments":{"a":1}}</tool_call>)");
  std::string streamed;
  const generation answer = chat.reply("q", [&](std::string_view text) { streamed += text; });
  CHECK((streamed == "So." && answer.text == "So." && answer.reasoning == "hm"));
  REQUIRE(answer.tool_calls.size() == 1);
  CHECK((answer.tool_calls[0].name == "f" && answer.tool_calls[0].id.size() == 9));
  CHECK(chat.format().render(chat.messages()) == "/q;hm/So.(1);");
}

TEST_CASE_METHOD(scripted_model, "a special token that is a marker reaches the parser, and others stay hidden") {
  chat_format format = chat_format::from_template(tokenizer, "q");
  format.set_syntax({.reasoning_start = "<|im_start|>", .reasoning_end = "!"});
  backend->script = {turn_start, 'a', '!', 'b'};
  const generation answer = conversation(model, format, {}, {.separates_reasoning = true}).reply("q");
  CHECK((answer.reasoning == "a" && answer.text == "b"));
}
