#include <tgraph/text/reply_parser.hpp>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "support/replies.hpp"

using namespace tgraph;
using namespace tgraph::testing;

namespace {

const std::vector<std::string> forecast_tools{
    R"({"type": "function", "function": {"name": "f", "parameters": {"properties":
  {"city": {"type": "string"}, "days": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}}})"};

struct call_sample {
  std::string_view family;
  std::string text;
};

const std::string oslo = R"({"city": "Oslo", "days": 3})";
const call_sample call_samples[] = {
    {"hermes", "<tool_call>\n{\"name\": \"f\", \"arguments\": " + oslo + "}\n</tool_call>"},
    {"qwen3-coder",
     "<tool_call>\n<function=f>\n<parameter=city>\nOslo\n</parameter>\n<parameter=days>\n3\n</parameter>\n</"
     "function>\n</tool_call>"},
    {"llama3", R"({"name": "f", "parameters": )" + oslo + "}"},
    {"mistral", "[TOOL_CALLS]f[ARGS]" + oslo},
    {"mistral-3.2", "[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]" + oslo},
    {"mistral-nemo", R"([TOOL_CALLS][{"name": "f", "arguments": )" + oslo + R"(, "id": "a1b2c3d4e"}])"},
    {"harmony", "<|channel|>commentary to=functions.f <|constrain|>json<|message|>" + oslo},
    {"harmony", " to=functions.f<|channel|>commentary json<|message|>" + oslo},
    {"gemma4", R"(<|tool_call>call:f{city:<|"|>Oslo<|"|>,days:3}<tool_call|>)"},
    {"deepseek-v3.1",
     "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>" + oslo + "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek-r1", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n" + oslo +
                        "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"},
    {"deepseek-v4",
     "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"f\">\n<｜DSML｜parameter name=\"city\" "
     "string=\"true\">Oslo</｜DSML｜parameter>\n"
     "<｜DSML｜parameter name=\"days\" "
     "string=\"false\">3</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>"},
    {"glm",
     "<tool_call>f\n<arg_key>city</arg_key>\n<arg_value>Oslo</arg_value><arg_key>days</arg_key><arg_value>3</"
     "arg_value></tool_call>"},
    {"lfm2", "<|tool_call_start|>[f(city='Oslo', days=3)]<|tool_call_end|>"},
};

/// The same for every way of cutting it.
std::string sorted_reply(std::string_view family, std::string_view text, bool is_open = false,
                         bool was_cut_off = false) {
  const reply_parser fresh(syntax_named(family), forecast_tools, is_open);
  const std::string whole = described(parse_in_pieces(fresh, text, text.size(), was_cut_off));
  for (const std::size_t size : {1, 2, 3, 7})
    CHECK(described(parse_in_pieces(fresh, text, size, was_cut_off)) == whole);
  return whole;
}

}  // namespace

TEST_CASE("each family's calls are read, after reasoning and text") {
  for (const auto& [family, call] : call_samples) {
    CAPTURE(family);
    const reply_syntax& syntax = syntax_named(family);
    const std::string reasoning = detail::concatenate(syntax.reasoning_start, "\nHm.\n", syntax.reasoning_end, "\n\n");
    CHECK(sorted_reply(family, call) == R"(||f{"city":"Oslo","days":3})");
    CHECK(sorted_reply(family, reasoning + call) == R"(Hm.||f{"city":"Oslo","days":3})");
    if (syntax.has_one_call) continue;
    CHECK(sorted_reply(family, detail::concatenate("Wait.\n", call, "\n", call)) ==
          R"(|Wait.|f{"city":"Oslo","days":3}f{"city":"Oslo","days":3})");
    CHECK(sorted_reply(family, "Wait. " + call.substr(0, call.find("Oslo")), false, true) == "|Wait.|");
  }
}

TEST_CASE("reasoning comes only first, and may have been opened by the template") {
  CHECK(sorted_reply("plain", "\nI know.\n</think>\n\nParis. \n", true) == "I know.|Paris. \n|");
  CHECK(sorted_reply("plain", "<think>Still <b>going</thi", false, true) == "Still <b>going</thi||");
  CHECK(sorted_reply("plain", " Write <think>a</think> <thin") == "| Write <think>a</think> <thin|");
  CHECK(sorted_reply("harmony",
                     "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Hi") ==
        "Hm.|Hi|");
}

TEST_CASE("what is not a call stays text") {
  for (const std::string text :
       {"a <tool_call> b", "<tool_call>\n{\"name\": 5}\n</tool_call>", "x <tool_ca", "<tool_call>{\"name\": \"f\""})
    CHECK(sorted_reply("hermes", text) == "|" + text + "|");
  for (const std::string text : {R"({"name": "Ann", "age": 3})", R"({"a": [1)", "Use {\"name\": \"f\"}."})
    CHECK(sorted_reply("llama3", text) == "|" + text + "|");
  for (const std::string& number : {std::string("8\0x", 3), std::string("\uFEFF8")}) {
    const std::string text = "<|tool_call_start|>[f(days=" + number + ")]<|tool_call_end|>";
    CHECK(sorted_reply("lfm2", text) == "|" + text + "|");
  }
  CHECK(described(parse_in_pieces(reply_parser(syntax_named("hermes"), {}), call_samples[0].text, 1)) ==
        "|" + call_samples[0].text + "|");
}

TEST_CASE("arguments keep their text, their digits and their types") {
  CHECK(sorted_reply(
            "hermes",
            R"(<tool_call>{"arguments": {"a": "</tool_call> \u00e9", "b": 12345678901234567890.10}, "name": "f"})") ==
        R"(||f{"a":"</tool_call> \u00e9","b":12345678901234567890.10})");
  CHECK(sorted_reply("qwen3-coder",
                     "<tool_call><function=f><parameter=city>\n  "
                     "007\n\n</parameter><parameter=days>None</parameter></function></tool_call>") ==
        R"(||f{"city":"  007\n","days":null})");
  CHECK(sorted_reply("glm", "<tool_call>f<arg_key>city</arg_key><arg_value>12</arg_value></tool_call>") ==
        R"(||f{"city":"12"})");
  CHECK(sorted_reply(
            "lfm2",
            R"(<|tool_call_start|>[f(a='it\'s "é" \d', b=[True, (1,)], c={'k': None}), g()]<|tool_call_end|>Done)") ==
        R"(|Done|f{"a":"it's \"é\" \\d","b":[true,[1]],"c":{"k":null}}g{})");
}

TEST_CASE("a damaged answer is read alike however it is cut") {
  random_numbers random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const auto& [family, call] = call_samples[trial % std::size(call_samples)];
    std::string text = "Hi " + call + call;
    const auto boundary = [&] {
      std::size_t at = random.below(static_cast<int>(text.size()));
      while ((text[at] & 0xc0) == 0x80) --at;
      return at;
    };
    const auto [first, end] = std::minmax({boundary(), boundary()});
    trial % 2 == 0 ? text.erase(first, end - first) : text.insert(boundary(), text.substr(first, end - first));
    CAPTURE(family, text);
    sorted_reply(family, text);
  }
}
