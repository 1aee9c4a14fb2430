#include "chat_template.hpp"

#include "jinja/values/printing.hpp"
#include "jinja/values/strings.hpp"

#include <tgraph/base/error.hpp>

#include <algorithm>
#include <array>
#include <utility>

namespace tgraph::detail {
namespace {

using jinja::text;

// A long chat earns more steps, as many templates look through all messages for each.
constexpr std::uint64_t least_steps = 2'000'000;
constexpr std::uint64_t steps_per_byte = 32;
constexpr std::uint64_t steps_per_message = 20'000;
constexpr std::size_t most_template_memory = std::size_t{1} << 29;

/// Follows the text of a begun answer, to show where the prompt must stop. Its space shows whether the template trims.
constexpr std::string_view continuation_mark = "CONTINUE_FINAL_MESSAGE_TAG ";
constexpr std::string_view probe_text = "Lorem ipsum";

text callers(std::string_view bytes) { return text(bytes, jinja::origin::caller); }

/// A role counts as markup, since templates build tokens such as "<|user|>" from it.
text name_of(role speaker) {
  constexpr std::array names{"system", "user", "assistant", "tool"};
  return text(names.at(static_cast<std::size_t>(speaker)));
}

jinja::value json_object(std::string_view json, std::string_view what) {
  jinja::value object = jinja::from_json(json.empty() ? "{}" : json, what);
  require(object.is(jinja::kind::dict), what, ": this is ", described(object.type()), ", not a JSON object");
  return object;
}

jinja::value call_as_value(const tool_call& call, bool keeps_json) {
  const jinja::value arguments = json_object(call.arguments, "a tool call's arguments");
  jinja::dict function;
  function.set("name", callers(call.name));
  function.set("arguments", keeps_json ? callers(call.arguments.empty() ? "{}" : call.arguments) : arguments);
  jinja::dict whole;
  if (!call.id.empty()) whole.set("id", callers(call.id));
  whole.set("type", text("function"));
  whole.set("function", std::move(function));
  return whole;
}

jinja::value content_as_value(std::span<const std::string> texts, bool is_list, std::string_view ending) {
  text joined;
  std::vector<jinja::value> parts;
  for (const std::string& each : texts) {
    text content = callers(each).append(&each == &texts.back() ? ending : "");
    if (is_list) {
      jinja::dict part;
      part.set("type", text("text"));
      part.set("text", std::move(content));
      parts.emplace_back(std::move(part));
    } else {
      joined.append(content);
    }
  }
  return is_list ? jinja::value(std::move(parts)) : jinja::value(std::move(joined));
}

bool has_system_for_user(std::span<const message> messages) {
  return messages.size() > 1 && messages[0].role == role::system && messages[1].role == role::user;
}

std::vector<message> with_system_in_user_turn(std::span<const message> messages) {
  std::vector<message> turns(messages.begin() + 1, messages.end());
  std::string system = messages[0].text;
  for (const std::string& part : messages[0].parts) system += part;
  if (!system.empty()) (turns[0].parts.empty() ? turns[0].text : turns[0].parts[0]).insert(0, system + "\n\n");
  return turns;
}

std::uint64_t steps_for(std::span<const message> messages, const chat_options& options) {
  std::uint64_t bytes = options.arguments.size();
  for (const std::string& tool : options.tools) bytes += tool.size();
  for (const message& each : messages) {
    bytes += each.text.size() + each.reasoning.size();
    for (const std::string& part : each.parts) bytes += part.size();
    for (const tool_call& call : each.tool_calls) bytes += call.arguments.size();
  }
  return least_steps + steps_per_byte * bytes + steps_per_message * messages.size();
}

text cut_at_continuation(const text& whole) {
  const std::size_t at = whole.bytes().rfind(continuation_mark.substr(0, continuation_mark.size() - 1));
  require(at != std::string_view::npos, "it leaves out the begun answer, so the model cannot go on with it");
  const bool is_trimmed = !whole.bytes().substr(at).starts_with(continuation_mark);
  return is_trimmed ? strip(whole.slice(0, at), jinja::side::right) : whole.slice(0, at);
}

reply_syntax syntax_of(std::string_view jinja) {
  const auto has = [&](std::string_view sign) { return jinja.find(sign) != std::string_view::npos; };
  reply_syntax found = *std::ranges::find_if(
      reply_syntaxes(), [&](const reply_syntax& each) { return std::ranges::all_of(each.signs, has); });
  if (!has(found.reasoning_start) && !has(found.reasoning_end)) found.reasoning_start = found.reasoning_end = {};
  return found;
}

}  // namespace

chat_template::chat_template(const chat_settings& settings, std::string source, const built_in_format* built_in)
    : source_(std::move(source)),
      built_in_(built_in),
      jinja_(settings.usual),
      syntax_(syntax_of(settings.usual + settings.with_tools)) {
  try {
    usual_ = jinja::parse(settings.usual);
    if (!settings.with_tools.empty()) with_tools_ = jinja::parse(settings.with_tools);
  } catch (const error& failure) {
    fail(source_, " cannot be read: ", failure.what());
  }
  for (const auto& [name, spelling] : settings.tokens)
    if (!spelling.empty()) tokens_.set(name, text(spelling));
  // DeepSeek's and Granite's templates have the shorter name.
  thinking_switch_ = settings.usual.find("enable_thinking") != std::string::npos ? "enable_thinking" : "thinking";

  if (built_in_ != nullptr) {
    always_ = joined_parts;
  } else if (!writes_content(0) && writes_content(text_as_part)) {
    always_ = text_as_part;  // Some vision models' templates pass over a plain string without a word.
  }
}

jinja::value chat_template::to_value(const message& given, unsigned adaptations, bool is_begun) {
  const bool is_list = given.parts.empty() ? (adaptations & text_as_part) != 0 : (adaptations & joined_parts) == 0;
  const bool is_thinking = is_begun && stops_in_reasoning(given);
  jinja::dict fields;
  fields.set("role", name_of(given.role));
  fields.set("content", content_as_value(given.parts.empty() ? std::span(&given.text, 1) : given.parts, is_list,
                                         is_begun && !is_thinking ? continuation_mark : ""));
  if (!given.reasoning.empty() || (given.role == role::assistant && (adaptations & empty_reasoning) != 0))
    for (const char* name : {"reasoning_content", "thinking"})  // gpt-oss reads the second.
      fields.set(name, callers(given.reasoning).append(is_thinking ? continuation_mark : ""));
  std::vector<jinja::value> calls;
  calls.reserve(given.tool_calls.size());
  for (const tool_call& call : given.tool_calls)
    calls.push_back(call_as_value(call, (adaptations & arguments_as_json) != 0));
  if (!calls.empty()) fields.set("tool_calls", std::move(calls));
  if (!given.tool_call_id.empty()) fields.set("tool_call_id", callers(given.tool_call_id));
  if (!given.name.empty()) fields.set("name", callers(given.name));
  return fields;
}

jinja::dict chat_template::variables_for(const chat_options& options) const {
  jinja::dict variables = tokens_;
  std::vector<jinja::value> tools;
  tools.reserve(options.tools.size());
  for (const std::string& tool : options.tools) tools.push_back(json_object(tool, "a tool"));
  variables.set("tools", tools.empty() ? nullptr : jinja::value(std::move(tools)));
  variables.set("documents", nullptr);
  if (options.thinking) variables.set(thinking_switch_, *options.thinking);

  const jinja::value more = json_object(options.arguments, "the chat template's arguments");
  for (const auto& [name, item] : more.as_dict().entries()) variables.set(name, item);
  return variables;
}

text chat_template::run(const jinja::dict& variables, std::span<const message> messages, const chat_options& options,
                        unsigned adaptations) const {
  if ((adaptations & system_in_user_turn) != 0)
    return run(variables, with_system_in_user_turn(messages), options, adaptations ^ system_in_user_turn);

  const bool is_begun = options.add_generation_prompt && is_begun_answer(messages.back());
  std::vector<jinja::value> turns;
  for (const message& each : messages)
    turns.push_back(to_value(each, adaptations, is_begun && &each == &messages.back()));
  jinja::dict all = variables;
  all.set("messages", std::move(turns));
  all.set("add_generation_prompt", options.add_generation_prompt && !is_begun);

  try {
    jinja::budget limits(steps_for(messages, options), most_template_memory);
    const text whole = jinja::render(with_tools_ && !options.tools.empty() ? *with_tools_ : usual_, all, limits);
    return is_begun ? cut_at_continuation(whole) : whole;
  } catch (const error& failure) {
    fail(source_, " failed: ", failure.what());
  }
}

text chat_template::render(std::span<const message> messages, const chat_options& options) const {
  require(!messages.empty(), "a chat prompt needs a message");
  unsigned possible = has_system_for_user(messages) ? system_in_user_turn : 0U;
  for (const message& each : messages) {
    require(each.text.empty() || each.parts.empty(), "a message has both a text and parts");
    if (!each.parts.empty()) possible |= joined_parts;
    if (!each.tool_calls.empty()) possible |= arguments_as_json;
    if (each.role == role::assistant && each.reasoning.empty()) possible |= empty_reasoning;
  }

  const jinja::dict variables = variables_for(options);
  std::optional<error> first_failure;
  for (unsigned adaptations = 0; adaptations <= possible; ++adaptations) {
    try {
      if ((adaptations & ~possible) == 0) return run(variables, messages, options, always_ | adaptations);
    } catch (const error& failure) {
      if (!first_failure) first_failure = failure;
    }
  }
  fail(first_failure->kind(), first_failure->what());
}

bool chat_template::writes_content(unsigned adaptations) const try {
  const message question{role::user, std::string(probe_text)};
  return run(variables_for({}), {&question, 1}, {}, adaptations).bytes().find(probe_text) != std::string_view::npos;
} catch (const error&) {
  return false;
}

std::optional<text> chat_template::closing_of_answer(bool is_last) const try {
  std::vector<message> turns(is_last ? 2 : 3);
  for (message& each : turns) each.text = "Hello";
  turns[1].role = role::assistant;
  turns[1].text = probe_text;
  chat_options finished;
  finished.add_generation_prompt = false;
  const text whole = render(turns, finished);
  const std::size_t at = whole.bytes().rfind(probe_text);
  if (at == std::string_view::npos) return std::nullopt;
  return whole.slice(at + probe_text.size(), whole.size());
} catch (const error&) {
  return std::nullopt;
}

}  // namespace tgraph::detail
