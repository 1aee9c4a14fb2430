#include "formats.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace tgraph::detail {
namespace {

using format_list = std::vector<ordered_json>;

/// Null stands for the empty text, which XGrammar does not take everywhere.
ordered_json literal(std::string_view text) {
  return text.empty() ? ordered_json() : ordered_json{{"type", "const_string"}, {"value", text}};
}

ordered_json matching(std::string_view pattern) {
  return pattern.empty() ? ordered_json() : ordered_json{{"type", "regex"}, {"pattern", pattern}};
}

ordered_json combined(const char* how, format_list parts) {
  std::erase(parts, nullptr);
  if (parts.size() <= 1) return parts.empty() ? ordered_json() : parts[0];
  return {{"type", how}, {"elements", std::move(parts)}};
}

ordered_json in_turn(format_list parts) { return combined("sequence", std::move(parts)); }
ordered_json one_of(format_list parts) { return combined("or", std::move(parts)); }
ordered_json repeated(const char* how, ordered_json part) {
  return part.is_null() ? part : ordered_json{{"type", how}, {"content", std::move(part)}};
}

/// In the schema's order. Any that come before the first required one may be the first.
ordered_json keyword_arguments(const ordered_json& schema) {
  const ordered_json required = schema.value("required", ordered_json::array());
  const ordered_json properties = schema.value("properties", ordered_json::object());
  format_list arguments;
  std::vector<bool> is_required;
  for (const auto& [key, given] : properties.items()) {
    ordered_json own = given;
    for (const char* name : {"$defs", "definitions"})
      if (own.is_object() && schema.contains(name)) own[name] = schema[name];
    arguments.push_back(in_turn({literal(key + '='), schema_format(std::move(own))}));
    is_required.push_back(std::ranges::count(required, ordered_json(key)) > 0);
  }
  format_list lists;
  for (std::size_t first = 0; first < arguments.size() && (first == 0 || !is_required[first - 1]); ++first) {
    format_list list{arguments[first]};
    for (std::size_t i = first + 1; i < arguments.size(); ++i) {
      const ordered_json later = in_turn({literal(", "), arguments[i]});
      list.push_back(is_required[i] ? later : repeated("optional", later));
    }
    lists.push_back(in_turn(std::move(list)));
  }
  const ordered_json all = one_of(std::move(lists));
  return in_turn({literal("("), required.empty() ? repeated("optional", all) : all, literal(")")});
}

ordered_json call_format(const reply_syntax& syntax, const std::string& name, ordered_json schema) {
  if (!schema.contains("properties") && !schema.contains("additionalProperties") && !schema.contains("$ref"))
    schema["properties"] = ordered_json::object();
  schema = enforceable(std::move(schema));
  const ordered_json arguments =
      syntax.style == call_style::python ? keyword_arguments(schema) : schema_format(schema, syntax.schema_style);
  if (syntax.style != call_style::object)
    return in_turn({literal(name), matching(syntax.after_name), literal(syntax.name_end), arguments});
  const std::string start = concatenate("{\"name\": ", ordered_json(name).dump(), ", \"", syntax.arguments_key, "\": ");
  return in_turn({literal(start), arguments, literal("}")});
}

}  // namespace

ordered_json schema_format(ordered_json schema, std::string_view style) {
  constexpr int most_spaces = 20;  // Or a model may write nothing else.
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", style},
          {"max_whitespace_cnt", most_spaces}};
}

ordered_json calls_format(const reply_syntax& syntax, std::span<const std::string> tools,
                          const tool_choice& choice) try {
  require(syntax.style != call_style::none, "the chat template has no known syntax for tool calls");
  format_list calls;
  for (const std::string& text : tools) {
    const ordered_json tool = parse_grammar_json(text, "a tool");
    const ordered_json& function = tool.contains("function") ? tool["function"] : tool;
    const std::string name = function.at("name");
    const ordered_json parameters = function.value("parameters", ordered_json());
    if (choice.name.empty() || choice.name == name)
      calls.push_back(call_format(syntax, name, parameters.is_null() ? ordered_json::object() : parameters));
  }
  require(!calls.empty(), "a call is required, but there is no tool", choice.name.empty() ? "" : " named ",
          choice.name);

  const ordered_json call =
      in_turn({literal(syntax.call_starts[0]), one_of(std::move(calls)), literal(syntax.call_end)});
  const ordered_json more = choice.allows_several && !syntax.has_one_call
                                ? repeated("star", in_turn({literal(syntax.separator), call}))
                                : ordered_json();
  ordered_json all = in_turn({literal(syntax.opening), call, more, literal(syntax.closing)});
  if (choice.or_schema.empty()) return all;
  return one_of(
      {all, text_format(syntax, schema_format(enforceable(parse_grammar_json(choice.or_schema, "the schema"))))});
} catch (const ordered_json::exception& failure) {
  fail("a tool needs a name and an object of parameters: ", failure.what());
}

ordered_json text_format(const reply_syntax& syntax, ordered_json text) {
  return in_turn({literal(syntax.text_starts[0]), std::move(text)});
}

ordered_json answer_format(const reply_syntax& syntax, ordered_json rest) {
  if (syntax.reasoning_start.empty()) return rest;
  const ordered_json reasoning{{"type", "tag"},
                               {"begin", syntax.reasoning_start},
                               {"content", {{"type", "any_text"}}},
                               {"end", syntax.reasoning_end}};
  return in_turn({repeated("optional", in_turn({reasoning, matching("\\n{0,2}")})), std::move(rest)});
}

}  // namespace tgraph::detail
