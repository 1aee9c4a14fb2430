// A new family needs only a row here. The first whose signs a template has is used.
#include <tgraph/text/reply_syntax.hpp>

namespace tgraph {
namespace {

constexpr reply_syntax deepseek_tags(std::string_view name, std::string_view sign, std::string_view opening,
                                     std::string_view closing) {
  return {.name = name,
          .signs = {"｜DSML｜", sign},
          .style = call_style::tags,
          .opening = opening,
          .call_starts = {"<｜DSML｜invoke name=\""},
          .name_end = "\">\n",
          .call_end = "</｜DSML｜invoke>",
          .separator = "\n",
          .closing = closing,
          .key_start = "<｜DSML｜parameter name=\"",
          .key_end = "\" string=\"true\">",
          .json_key_end = "\" string=\"false\">",
          .value_end = "</｜DSML｜parameter>",
          .schema_style = "deepseek_xml"};
}

constexpr reply_syntax lfm2(std::string_view sign) {
  return {.name = "lfm2",
          .signs = {sign},
          .style = call_style::python,
          .opening = "<|tool_call_start|>[",
          .separator = ", ",
          .closing = "]<|tool_call_end|>"};
}

constexpr reply_syntax mistral(std::string_view name, std::string_view sign, std::string_view after_name) {
  return {.name = name,
          .signs = {"[TOOL_CALLS]", sign},
          .style = call_style::json,
          .call_starts = {"[TOOL_CALLS]"},
          .name_end = "[ARGS]",
          .after_name = after_name,
          .reasoning_start = "[THINK]",
          .reasoning_end = "[/THINK]",
          .other_markers = "[CALL_ID]"};
}

constexpr reply_syntax known_syntaxes[] = {
    {.name = "harmony",
     .signs = {"<|channel|>", "<|call|>"},
     .style = call_style::json,
     .call_starts = {"<|channel|>commentary to=functions.", "<|channel|>analysis to=functions.", "to=functions."},
     .name_end = "<|message|>",
     .after_name = R"( (<\|constrain\|>)?json)",
     .has_one_call = true,
     .reasoning_start = "<|channel|>analysis<|message|>",
     .reasoning_end = "<|end|><|start|>assistant",
     .text_starts = {"<|channel|>final<|message|>", "<|channel|>commentary<|message|>", "<|end|><|start|>assistant"},
     .other_markers = "<|constrain|>"},

    {.name = "gemma4",
     .signs = {"<|tool_call>"},
     .style = call_style::braces,
     .call_starts = {"<|tool_call>call:"},
     .call_end = "<tool_call|>",
     .schema_style = "gemma",
     .reasoning_start = "<|channel>thought",
     .reasoning_end = "<channel|>",
     .other_markers = "<|\"|>"},

    deepseek_tags("deepseek-v3.2", "function_calls", "<｜DSML｜function_calls>\n", "\n</｜DSML｜function_calls>"),
    deepseek_tags("deepseek-v4", "tool_calls", "<｜DSML｜tool_calls>\n", "\n</｜DSML｜tool_calls>"),

    {.name = "deepseek-r1",
     .signs = {"<｜tool▁call▁begin｜>", "```json"},
     .style = call_style::json,
     .opening = "<｜tool▁calls▁begin｜>",
     .call_starts = {"<｜tool▁call▁begin｜>function<｜tool▁sep｜>"},
     .name_end = "\n```json\n",
     .call_end = "\n```<｜tool▁call▁end｜>",
     .separator = "\n",
     .closing = "<｜tool▁calls▁end｜>"},

    {.name = "deepseek-v3.1",
     .signs = {"<｜tool▁call▁begin｜>"},
     .style = call_style::json,
     .opening = "<｜tool▁calls▁begin｜>",
     .call_starts = {"<｜tool▁call▁begin｜>"},
     .name_end = "<｜tool▁sep｜>",
     .call_end = "<｜tool▁call▁end｜>",
     .closing = "<｜tool▁calls▁end｜>"},

    lfm2("<|tool_call_start|>"),
    lfm2("<|tool_list_start|>"),

    {.name = "glm",
     .signs = {"<tool_call>", "<arg_key>"},
     .style = call_style::tags,
     .call_starts = {"<tool_call>"},
     .call_end = "</tool_call>",
     .key_start = "<arg_key>",
     .key_end = "</arg_key> <arg_value>",
     .value_end = "</arg_value>",
     .schema_style = "glm_xml"},

    {.name = "qwen3-coder",
     .signs = {"<tool_call>", "<parameter="},
     .style = call_style::tags,
     .call_starts = {"<tool_call>\n<function="},
     .name_end = ">\n",
     .call_end = "\n</function>\n</tool_call>",
     .separator = "\n",
     .key_start = "<parameter=",
     .key_end = ">\n",
     .value_end = "\n</parameter>",
     .schema_style = "qwen_xml"},

    {.name = "hermes",
     .signs = {"<tool_call>"},
     .style = call_style::object,
     .call_starts = {"<tool_call>\n"},
     .call_end = "\n</tool_call>",
     .separator = "\n"},

    mistral("mistral-3.2", "[CALL_ID]", R"(\[CALL_ID\][a-zA-Z0-9]{9})"),
    mistral("mistral", "[ARGS]", ""),

    {.name = "mistral-nemo",
     .signs = {"[TOOL_CALLS]"},
     .style = call_style::object,
     .opening = "[TOOL_CALLS][",
     .separator = ", ",
     .closing = "]"},

    {.name = "llama3",
     .signs = {"<|start_header_id|>", "ipython"},
     .style = call_style::object,
     .has_one_call = true,
     .arguments_key = "parameters"},

    {.name = "plain"},
};

}  // namespace

std::span<const reply_syntax> reply_syntaxes() { return known_syntaxes; }

}  // namespace tgraph
