// OpenAI's /v1/chat/completions.
#include "reading.hpp"
#include "writing.hpp"

namespace cli::server {
namespace {

class chat_writer final : public choices_writer {
 public:
  chat_writer(const field& body, const served_model& model, const job& wanted)
      : choices_writer(body, model, "chatcmpl-", "chat.completion", "chat.completion.chunk"),
        is_scored_(wanted.options.logprobs),
        calls_(wanted.choices) {}

  std::string begin(const results& so_far) override {
    std::string events;
    for (int answer = 0; answer < so_far.choices; ++answer)
      events +=
          chunk({{"index", answer}, {"delta", {{"role", "assistant"}, {"content", ""}}}, {"finish_reason", nullptr}});
    return events;
  }

  std::string add(int answer, const tgraph::event& next, const results& so_far) override {
    json delta = json::object();
    if (!next.reasoning.empty()) delta["reasoning_content"] = next.reasoning;
    if (!next.text.empty()) delta["content"] = next.text;
    for (const tgraph::tool_call& call : next.tool_calls) {
      delta["tool_calls"].push_back(call_as_json(call));
      delta["tool_calls"].back()["index"] = calls_[answer]++;
    }
    const bool is_scored = is_scored_ && !next.answer;
    std::string events;
    if (!delta.empty() || is_scored) {
      json choice{{"index", answer}, {"delta", std::move(delta)}, {"finish_reason", nullptr}};
      if (is_scored) choice["logprobs"] = scores({&next.logprobs, 1});
      events = chunk(std::move(choice));
    }
    if (next.answer)
      events += chunk({{"index", answer}, {"delta", json::object()}, {"finish_reason", finish_reason(*next.answer)}},
                      &so_far);
    return events;
  }

 private:
  static json call_as_json(const tgraph::tool_call& call) {
    return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
  }

  json scores(std::span<const tgraph::token_logprobs> tokens) const {
    json entries = json::array();
    for (const tgraph::token_logprobs& each : tokens) entries.push_back(scored_token(each, model_.tokenizer));
    return {{"content", std::move(entries)}};
  }

  json whole_choice(int answer, const results& all) override {
    const tgraph::generation& own = all.answers[answer];
    json message{{"role", "assistant"}, {"content", own.tool_calls.empty() ? json(own.text) : or_null(own.text)}};
    if (!own.reasoning.empty()) message["reasoning_content"] = own.reasoning;
    for (const tgraph::tool_call& call : own.tool_calls) message["tool_calls"].push_back(call_as_json(call));
    return {{"index", answer},
            {"message", std::move(message)},
            {"logprobs", is_scored_ ? scores(own.logprobs) : json()},
            {"finish_reason", finish_reason(own)}};
  }

  bool is_scored_;
  std::vector<int> calls_;  ///< That each answer has sent.
};

tgraph::message read_chat_message(const field& given) {
  tgraph::message read{.role = read_role(given["role"]),
                       .text = read_content(given["content"]),
                       .reasoning = given["reasoning_content"].otherwise(given["reasoning"]).text(""),
                       .tool_call_id = given["tool_call_id"].text(""),
                       .name = given["name"].text("")};
  if (read.role != tgraph::role::assistant) given["content"].required();
  for (const field& call : given["tool_calls"].items()) {
    const field arguments = call["function"]["arguments"];
    read.tool_calls.push_back({call["function"]["name"].text(),
                               arguments->is_object() ? arguments.object() : arguments.text(""), call["id"].text("")});
  }
  return read;
}

}  // namespace

job read_chat_completion(const field& body, const served_model& model) {
  job wanted = read_chat_settings(body, model);
  for (const field& each : body["messages"].required().items()) wanted.messages.push_back(read_chat_message(each));
  for (const field& tool : body["tools"].items()) {
    tool["type"].check(tool["type"].text("function") == "function", "function");
    add_tool(tool["function"], "parameters", wanted);
  }
  if (body["functions"]) body["functions"].refuse("is not supported; use \"tools\"");
  read_tool_choice(body, wanted);
  read_format(body["response_format"], wanted);
  read_effort(body["reasoning_effort"], wanted);
  wanted.options.logprobs = body["logprobs"].flag();
  wanted.options.top_logprobs = body["top_logprobs"].whole(0, 0, 20);
  finish_chat(wanted, model);
  wanted.writer = std::make_unique<chat_writer>(body, model, wanted);
  return wanted;
}

json apply_template(const field& body, const served_model& model) {
  const job wanted = read_chat_completion(body, model);
  return {{"prompt", model.chat_format().render(wanted.messages, wanted.chat)}};
}

}  // namespace cli::server
