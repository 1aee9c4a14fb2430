#include "schema.hpp"

#include "io/ordered_json.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/grammar/grammar.hpp>

#include <algorithm>
#include <initializer_list>
#include <string>

namespace tgraph::detail {
namespace {

using keywords = std::initializer_list<const char*>;

constexpr keywords unenforced = {"not",          "if",          "dependentRequired", "dependentSchemas", "contains",
                                 "dependencies", "$dynamicRef", "$recursiveRef",     "additionalItems"};
constexpr keywords of_objects = {"properties",    "required",      "additionalProperties", "patternProperties",
                                 "propertyNames", "minProperties", "maxProperties",        "unevaluatedProperties"};
constexpr keywords of_arrays = {"items", "prefixItems", "minItems", "maxItems", "unevaluatedItems"};
constexpr keywords of_strings = {"pattern", "minLength", "maxLength"};
constexpr keywords of_numbers = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"};
constexpr keywords standing_alone = {"$ref", "const", "enum", "anyOf", "oneOf", "allOf"};

const char* first_among(const ordered_json& schema, keywords names) {
  const auto* const found = std::ranges::find_if(names, [&](const char* name) { return schema.contains(name); });
  return found == names.end() ? nullptr : *found;
}

void refuse_if(bool condition, const std::string& path, const std::string& what) {
  require(!condition, "the schema cannot be enforced: ", path, " has ", what);
}

std::string in_quotes(const char* keyword) { return '"' + std::string(keyword != nullptr ? keyword : "") + '"'; }

bool is_of_type(const ordered_json& value, const ordered_json& types) {
  return std::ranges::any_of(types, [&](const ordered_json& type) {  // One that is no array yields itself.
    return type == value.type_name() || (type == "integer" && value.is_number_integer());
  });
}

/// XGrammar reads the first of these keywords that a schema has, and nothing beside it.
void check_alone(ordered_json& schema, const std::string& path) {
  const char* main = first_among(schema, standing_alone);
  if (main == nullptr) return;
  for (const keywords group : {standing_alone, of_objects, of_arrays, of_strings, of_numbers})
    for (const char* other : group) {
      const bool is_implied = main == std::string_view("const") && other == std::string_view("enum");
      refuse_if(schema.contains(other) && std::string_view(other) != main && !is_implied, path,
                in_quotes(other) + " beside " + in_quotes(main));
    }
  refuse_if(schema.contains("allOf") && schema["allOf"].size() > 1, path, "an \"allOf\" of several parts");
  if (!schema.contains("type") || !schema[main].is_array() || main == std::string_view("const")) return;
  const ordered_json type = schema["type"];
  auto& choices = schema[main].get_ref<ordered_json::array_t&>();
  if (main == std::string_view("enum")) {
    std::erase_if(choices, [&](const ordered_json& value) { return !is_of_type(value, type); });
  } else {
    for (ordered_json& each : choices)
      if (each.is_object() && !each.contains("type")) each["type"] = type;
  }
}

void fill_in_object(ordered_json& schema) {
  const bool is_open = first_among(schema, {"properties", "additionalProperties", "patternProperties",
                                            "unevaluatedProperties"}) == nullptr;
  if (is_open) schema["additionalProperties"] = true;
  const ordered_json others = schema.value("additionalProperties", ordered_json(true));
  for (const ordered_json& name : schema.value("required", ordered_json::array()))
    if (!schema["properties"].contains(name)) schema["properties"][name.get<std::string>()] = others;
}

void check_schema(ordered_json& schema, const std::string& path) {
  if (!schema.is_object()) return;
  const char* keyword = first_among(schema, unenforced);
  refuse_if(keyword != nullptr, path, in_quotes(keyword));
  refuse_if(schema.value("uniqueItems", false), path, "\"uniqueItems\"");
  check_alone(schema, path);

  if (!schema.contains("type")) {
    if (first_among(schema, of_numbers) != nullptr) schema["type"] = "number";
    if (first_among(schema, of_strings) != nullptr) schema["type"] = "string";
    if (first_among(schema, of_arrays) != nullptr) schema["type"] = "array";
    if (first_among(schema, of_objects) != nullptr) schema["type"] = "object";
  }
  const ordered_json types = schema.value("type", ordered_json());
  if (is_of_type(ordered_json::object(), types)) fill_in_object(schema);
  if (is_of_type(ordered_json::array(), types) && first_among(schema, {"items", "prefixItems"}) == nullptr)
    schema["items"] = true;

  for (const char* name :
       {"items", "additionalProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"})
    if (schema.contains(name)) check_schema(schema[name], path + '/' + name);
  for (const char* name :
       {"properties", "patternProperties", "$defs", "definitions", "prefixItems", "anyOf", "oneOf", "allOf"})
    if (schema.contains(name))
      for (const auto& [key, part] : schema[name].items()) check_schema(part, concatenate(path, "/", name, "/", key));
}

}  // namespace

ordered_json parse_grammar_json(std::string_view text, std::string_view what) {
  require(text.size() <= grammar_compiler::most_bytes, what, " has over ", grammar_compiler::most_bytes, " bytes");
  return parse_ordered_json(text, what);
}

ordered_json enforceable(ordered_json schema) try {
  require(schema.is_object() || schema.is_boolean(), "a schema must be a JSON object");
  check_schema(schema, "#");
  return schema;
} catch (const ordered_json::exception& failure) {
  fail("the schema has a keyword of the wrong type: ", failure.what());
}

}  // namespace tgraph::detail
