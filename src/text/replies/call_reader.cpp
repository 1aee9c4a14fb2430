#include "call_reader.hpp"

#include "io/json.hpp"
#include "literals.hpp"

#include <random>

namespace tgraph::detail {
namespace {

/// Beside JSON's types, the set gets each listed string in quotes, and "exact" if a string has a fixed form.
void collect_types(const nlohmann::json& schema, const nlohmann::json& root, std::set<std::string>& types, int depth) {
  if (depth > 4) return;
  const nlohmann::json& type = json_member(schema, "type");
  for (const nlohmann::json& each : type) types.emplace(json_text(each));  // One that is no array yields itself.
  for (const char* key : {"enum", "const"})
    for (const nlohmann::json& each : json_member(schema, key))
      types.insert({each.type_name(), json_string(json_text(each))});
  for (const char* key : {"enum", "const", "pattern", "format"})
    if (!json_member(schema, key).is_null()) types.emplace("exact");
  for (const char* key : {"anyOf", "oneOf", "allOf"})
    for (const nlohmann::json& each : json_member(schema, key)) collect_types(each, root, types, depth + 1);
  const std::string_view reference = json_text(json_member(schema, "$ref"));
  const std::string name(reference.substr(reference.rfind('/') + 1));
  for (const char* key : {"$defs", "definitions"})
    if (!name.empty()) collect_types(json_member(json_member(root, key), name.c_str()), root, types, depth + 1);
}

/// Nine letters or digits, as Mistral's templates demand.
std::string new_call_id() {
  constexpr std::string_view characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::random_device random;
  std::string id(9, ' ');
  for (char& each : id) each = characters[random() % characters.size()];
  return id;
}

std::optional<std::string> whole_literal(std::string_view text) {
  const std::string ended = std::string(text) + ' ';
  reply_cursor from(ended);
  const std::optional<std::string> value = read_literal(from);
  return trimmed(from.rest()).empty() ? value : std::nullopt;
}

std::optional<std::string> read_object(reply_cursor& from) {
  return from.take("{") ? read_members(from, ":", "}") : std::nullopt;
}

std::string string_in(const std::string& json) { return std::string(json_text(*parse_json(json, "a call"))); }

/// Models also name the arguments as other families do, or give them as a string of JSON.
std::optional<tool_call> read_call_object(reply_cursor& from) {
  if (!from.take("{")) return std::nullopt;
  tool_call call{"", "{}"};
  do {
    const std::optional<std::string> key = read_literal(from);
    std::optional<std::string> value = key && from.take(":") ? read_literal(from) : std::nullopt;
    if (!value) return std::nullopt;
    if (key == R"("name")" && value->starts_with('"')) call.name = string_in(*value);
    if (key != R"("arguments")" && key != R"("parameters")") continue;
    if (value->starts_with('"')) value = whole_literal(string_in(*value));
    if (!value || !value->starts_with('{')) return std::nullopt;
    call.arguments = *value;
  } while (from.take(","));
  return from.take("}") && !call.name.empty() ? std::optional(call) : std::nullopt;
}

/// A value loses the line end that its markers have beside it, and no other white space.
std::optional<std::string> read_tags(reply_cursor& from, const reply_syntax& syntax, const tool_list& tools,
                                     const std::string& name) {
  std::string members;
  while (from.take(syntax.key_start)) {
    const std::optional<std::string_view> key = from.take_before_any(syntax.key_end.substr(0, 1));
    const bool is_json = key && !syntax.json_key_end.empty() && from.take(syntax.json_key_end);
    if (!key || !(is_json || from.take(syntax.key_end))) return std::nullopt;
    std::optional<std::string_view> text = from.take_until(trimmed(syntax.value_end));
    if (!text) return std::nullopt;
    if (syntax.key_end.ends_with('\n') && text->starts_with('\n')) text->remove_prefix(1);
    if (syntax.value_end.starts_with('\n') && text->ends_with('\n')) text->remove_suffix(1);
    const std::string value = syntax.json_key_end.empty() ? tools.typed(name, std::string(trimmed(*key)), *text)
                              : is_json                   ? whole_literal(*text).value_or(json_string(*text))
                                                          : json_string(*text);
    members.append(members.empty() ? "" : ",").append(json_string(trimmed(*key))).append(":").append(value);
  }
  return '{' + members + '}';
}

bool take_name_end(reply_cursor& from, const reply_syntax& syntax) {
  constexpr std::size_t most_after_name = 64;
  if (syntax.after_name.empty()) return from.take(syntax.name_end);
  reply_cursor near(from.rest().substr(0, most_after_name));
  const bool is_there = near.take_until(syntax.name_end).has_value();
  from.has_run_out |= !is_there && from.rest().size() < most_after_name;
  from.advance(near.offset());
  return is_there;
}

std::optional<tool_call> read_named_call(reply_cursor& from, const reply_syntax& syntax, const tool_list& tools) {
  from.skip_spaces();
  const std::string name(from.take_before_any(" \t\r\n<>[]{}(),\"`").value_or(""));
  if (name.empty() || !take_name_end(from, syntax)) return std::nullopt;
  const std::optional<std::string> arguments = syntax.style == call_style::tags ? read_tags(from, syntax, tools, name)
                                               : syntax.style != call_style::python ? read_object(from)
                                               : from.take("(")                     ? read_members(from, "=", ")")
                                                                                    : std::nullopt;
  return arguments ? std::optional(tool_call{name, *arguments}) : std::nullopt;
}

}  // namespace

tool_list::tool_list(std::span<const std::string> tools) {
  for (const std::string& text : tools) {
    const json_document tool = parse_json_object(text, "a tool");
    const nlohmann::json& function = tool->contains("function") ? json_member(*tool, "function") : *tool;
    const nlohmann::json& schema = json_member(function, "parameters");
    auto& parameters = types_[std::string(json_text(json_member(function, "name")))];
    const nlohmann::json& properties = json_member(schema, "properties");
    for (auto each = properties.begin(); properties.is_object() && each != properties.end(); ++each)
      collect_types(*each, schema, parameters[each.key()], 0);
  }
}

std::string tool_list::typed(const std::string& name, const std::string& key, std::string_view text) const {
  const std::optional<std::string> value = whole_literal(text);
  const bool is_text = !value || value->starts_with('"');
  if (!has(name) || !types_.at(name).contains(key)) return is_text ? json_string(text) : *value;
  const std::set<std::string>& types = types_.at(name).at(key);
  // Models, and the grammar of a required call, may put white space around a value.
  if (types.contains("exact") && !types.contains(json_string(text))) text = trimmed(text);
  if (is_text) return json_string(text);
  const char first = value->front();
  const bool is_allowed = first == '{'                   ? types.contains("object")
                          : first == '['                 ? types.contains("array")
                          : first == 'n'                 ? types.contains("null")
                          : first == 't' || first == 'f' ? types.contains("boolean")
                                                         : types.contains("number") || types.contains("integer");
  return is_allowed || !types.contains("string") ? *value : json_string(text);
}

std::optional<tool_call> read_call(reply_cursor& from, const reply_syntax& syntax, const tool_list& tools) {
  std::optional<tool_call> call =
      syntax.style == call_style::object ? read_call_object(from) : read_named_call(from, syntax, tools);
  if (call) call->id = new_call_id();
  return call;
}

}  // namespace tgraph::detail
