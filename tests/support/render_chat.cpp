// Lets a script compare chat prompts with transformers':  render_chat MODEL < REQUESTS
// Each line is a request in JSON, and gets a line with the prompt's "text" and "tokens", or an "error".
// The line also has the "family" of the template, and the "calls" in the request's "answer".
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/reply_parser.hpp>

#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace {

using nlohmann::json;

/// Tools, arguments and tool calls' arguments come as strings of JSON, so that they reach the library untouched.
tgraph::message message_from(const json& given) {
  const std::string role = given["role"];
  tgraph::message result;
  result.role = role == "system"      ? tgraph::role::system
                : role == "assistant" ? tgraph::role::assistant
                : role == "tool"      ? tgraph::role::tool
                                      : tgraph::role::user;
  if (given["content"].is_string()) result.text = given["content"];
  if (given["content"].is_array())
    for (const json& part : given["content"]) result.parts.push_back(part["text"]);
  result.reasoning = given.value("reasoning_content", "");
  result.tool_call_id = given.value("tool_call_id", "");
  result.name = given.value("name", "");
  for (const json& call : given.value("tool_calls", json::array()))
    result.tool_calls.push_back({call["function"]["name"], call["function"]["arguments"], call.value("id", "")});
  return result;
}

json prompt_for(const tgraph::chat_format& format, const json& request) {
  std::vector<tgraph::message> messages;
  for (const json& each : request["messages"]) messages.push_back(message_from(each));
  const tgraph::chat_options options{.tools = request.value("tools", std::vector<std::string>()),
                                     .arguments = request.value("arguments", ""),
                                     .add_generation_prompt = request.value("add_generation_prompt", true)};
  json calls = json::array();
  for (const tgraph::tool_call& call :
       tgraph::reply_parser(format.syntax(), options.tools).push(request.value("answer", "")).tool_calls)
    calls.push_back({{"name", call.name}, {"arguments", call.arguments}});
  return {{"text", format.render(messages, options)},
          {"tokens", format.encode(messages, options)},
          {"family", format.syntax().name},
          {"calls", calls}};
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const tgraph::tokenizer tokenizer(arguments[1]);
  std::optional<tgraph::chat_format> format;
  std::string source;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    json reply;
    try {
      if (!format || source != request["template"].get<std::string>()) {
        format.reset();
        source = request["template"];
        format = tgraph::chat_format::from_template(tokenizer, source);
      }
      reply = prompt_for(*format, request);
    } catch (const tgraph::error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply.dump(-1, ' ', true, json::error_handler_t::replace) << '\n';
  }
}
