#include <tgraph/grammar/grammar.hpp>

#include <catch2/catch_test_macros.hpp>
#include <nlohmann/json.hpp>

#include "support/errors.hpp"
#include "support/replies.hpp"
#include "text/vocabularies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

constexpr token text_end = 256;
constexpr token other_special = 257;

tokenizer bytes() {
  gguf_vocabulary file = byte_level();
  file.add({"<|endoftext|>", "<|im_start|>", "[TOOL_CALLS]", "<|channel|>"}, file.control);
  file.set("tokenizer.ggml.eos_token_id", text_end);
  return tokenizer(file);
}

std::vector<token> allowed_after(const mask_callback& mask, std::span<const token> text) {
  std::vector<std::uint32_t> bits(10, ~0U);  // More than the tokenizer has.
  mask(text, bits);
  std::vector<token> allowed;
  for (token id = 0; id < 320; ++id)
    if ((bits[id / 32] >> id % 32 & 1) != 0) allowed.push_back(id);
  return allowed;
}

bool accepts(const mask_callback& shared, std::string_view answer, std::string_view prompt = "?") {
  const mask_callback mask = shared;  // NOLINT(performance-unnecessary-copy-initialization): each request has a copy.
  std::vector<token> text(prompt.begin(), prompt.end());
  std::vector<token> rest(answer.size() + 1, text_end);
  std::ranges::transform(answer, rest.begin(), [](unsigned char byte) { return byte; });
  return std::ranges::all_of(rest, [&](token id) {
    const bool is_allowed = std::ranges::count(allowed_after(mask, text), id) > 0;
    text.push_back(id);
    return is_allowed;
  });
}

struct schema_case {
  const char* schema;
  const char* good;
  const char* bad;
};

}  // namespace

TEST_CASE("a schema allows what it describes, and nothing else") {
  const grammar_compiler compiler(bytes());
  const schema_case cases[] = {
      {R"({"type": "object"})", R"({"a": [1, {"b": null}]})", "[]"},
      {R"({"type": "array"})", R"([1, "a"])", "{}"},
      {R"({"properties": {"b": {"const": 1}, "a": {"enum": ["é"]}}, "required": ["a"]})", R"({"b":1,"a":"é"})",
       R"({"b":1})"},
      {R"({"type": "object", "required": ["x"]})", R"({"x": 5})", "{}"},
      {R"({"minimum": 3, "maximum": 9})", "3", "10"},
      {R"({"type": "string", "enum": ["a", 1]})", R"("a")", "1"},
      {R"({"type": "string", "pattern": "^[a-c]{2}$"})", R"("ab")", R"("ad")"},
      {R"({"type": "string", "anyOf": [{"maxLength": 1}, {"minLength": 3}]})", R"("abc")", R"("ab")"},
      {R"({"$defs": {"n": {"type": "array", "items": {"$ref": "#/$defs/n"}}}, "$ref": "#/$defs/n"})", "[[], [[]]]",
       "[1]"},
      {R"({"properties": {"not": {"type": "null"}}})", R"({"not": null})", R"({"not":                          null})"},
  };
  for (const auto& [schema, good, bad] : cases) {
    CAPTURE(schema);
    const mask_callback mask = compiler.json_schema(schema);
    CHECK(accepts(mask, good));
    CHECK(!accepts(mask, bad));
  }
}

TEST_CASE("a schema that cannot be enforced is refused by name, each time") {
  const grammar_compiler compiler(bytes());
  const std::pair<const char*, const char*> cases[] = {
      {R"({"properties": {"a": {"not": {}}}})", "#/properties/a has \"not\""},
      {R"({"type": "array", "uniqueItems": true})", "uniqueItems"},
      {R"({"allOf": [{"type": "string"}, {"maxLength": 2}]})", "allOf"},
      {R"({"anyOf": [{"type": "integer"}], "minimum": 2})", "\"minimum\" beside \"anyOf\""},
      {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "oneOf"},
      {R"({"type": "number", "multipleOf": 0.3})", "multipleOf"},
      {R"({"$ref": "https://example.org/other.json"})", "example.org"},
      {R"({"type": "sonnet"})", "sonnet"},
      {R"({"required": 5})", "wrong type"},
      {"{", "not JSON"},
  };
  for (int round = 0; round < 2; ++round)
    for (const auto& each : cases) check_error([&] { compiler.json_schema(each.first); }, {each.second});
  check_error([&] { compiler.json_schema(std::string(200, '[')); }, {"nested"});
  check_error([&] { compiler.regex("a(?=b)"); }, {"regular expression", "ookahead"});
  check_error([&] { compiler.gbnf("root ::= other"); }, {"grammar", "other"});
}

TEST_CASE("regular expressions and GBNF hold the whole answer, which has no special tokens") {
  const grammar_compiler compiler(bytes());
  CHECK(accepts(compiler.regex(R"(\d{2}-[ab]+)"), "12-ab"));
  CHECK(!accepts(compiler.regex(R"(\d{2}-[ab]+)"), "12-"));
  const mask_callback list = compiler.gbnf("# A list\nroot ::= item (\", \" item)*\nitem ::= \"yes\" | [0-9]{1,2}\n");
  CHECK((accepts(list, "yes, 42") && !accepts(list, "yes, 421")));
  CHECK(std::ranges::max(allowed_after(compiler.regex(".*"), std::vector<token>{1})) < other_special);
}

TEST_CASE("a mask follows drafts, and forgets those that were wrong") {
  const mask_callback mask = grammar_compiler(bytes()).regex("abc|xy");
  const auto after = [&](std::vector<token> text) { return allowed_after(mask, text); };
  CHECK(after({0}) == std::vector<token>{'a', 'x'});
  CHECK(after({0, 'a', 'b'}) == std::vector<token>{'c'});
  after({0, 'a', 'b', 'c', text_end, 'q'});
  after({0, 'a', 'q', 300});
  CHECK(after({0, 'x'}) == std::vector<token>{'y'});
  CHECK(after({0, 'x', 'y'}) == std::vector<token>{text_end});
}

TEST_CASE("reasoning may come first, if the template has it") {
  const auto yes = [](const char* jinja) {
    return grammar_compiler(chat_format::from_template(bytes(), jinja)).regex("yes");
  };
  const mask_callback thinking = yes("{# <think> #}");
  CHECK((accepts(thinking, "yes") && accepts(thinking, "<think>no</think>\n\nyes") &&
         !accepts(thinking, "<think>no</think>no")));
  CHECK((accepts(thinking, "no\n</think>yes", "<think>\n") && !accepts(thinking, "yes", "<think>\n")));
  CHECK(!accepts(yes("plain"), "<think>no</think>yes"));
}

TEST_CASE("whatever a required call's grammar allows, the parser reads as a call of its schema") {
  const std::vector<std::string> tools{
      R"({"type": "function", "function": {"name": "clock"}})",
      R"({"type": "function", "function": {"name": "get.weather", "parameters": {"type": "object", "required": ["city"], "properties":
         {"short": {"type": "boolean"}, "city": {"type": "string", "enum": ["Oslo", "São Paulo"]},
          "days": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 9}, "maxItems": 2}}}}})"};
  const tokenizer words = bytes();
  random_numbers random(1);
  for (reply_syntax syntax : reply_syntaxes()) {
    syntax.reasoning_start = syntax.reasoning_end = {};
    chat_format format = chat_format::from_template(words, "plain");
    format.set_syntax(syntax);
    if (syntax.style == call_style::none) {
      check_error([&] { grammar_compiler(format).tool_calls(tools); }, {"no known syntax"});
      continue;
    }
    const grammar_compiler compiler(format);
    check_error([&] { compiler.tool_calls(tools, {"other"}); }, {"no tool named other"});
    for (int trial = 0; trial < 12; ++trial) {
      const tool_choice choice{trial % 3 == 0 ? "get.weather" : "", trial % 2 == 0};
      const mask_callback mask = compiler.tool_calls(tools, choice);
      std::string answer;
      for (std::vector<token> text{0}; text.back() != text_end;) {
        const std::vector<token> allowed = allowed_after(mask, text);
        REQUIRE((!allowed.empty() && text.size() < 20'000));
        text.push_back(allowed[random.below(static_cast<int>(allowed.size()))]);
        if (text.back() != text_end) answer += words.piece(text.back());
      }
      CAPTURE(syntax.name, answer);
      const reply_part reply = parse_in_pieces(reply_parser(syntax, tools), answer, 3);
      REQUIRE(
          (reply.text.empty() && !reply.tool_calls.empty() && (choice.allows_several || reply.tool_calls.size() == 1)));
      for (const tool_call& call : reply.tool_calls) {
        CAPTURE(call.arguments);
        const nlohmann::json arguments = nlohmann::json::parse(call.arguments);
        if (call.name == "clock" && choice.name.empty()) {
          CHECK(arguments.empty());
          continue;
        }
        CHECK(call.name == "get.weather");
        CHECK((arguments.at("city") == "Oslo" || arguments.at("city") == "São Paulo"));
        CHECK(arguments.value("short", nlohmann::json(true)).is_boolean());
        CHECK(arguments.value("days", nlohmann::json::array()).is_array());
      }
    }
  }
}
