// OpenAI's /v1/responses, without its stored state.
#include "blocks.hpp"
#include "reading.hpp"
#include "writing.hpp"

namespace cli::server {
namespace {

class response_writer final : public blocks_writer {
 public:
  response_writer(const field& body, const served_model& model)
      : response_{{"id", new_id("resp_")},
                  {"object", "response"},
                  {"created_at", std::time(nullptr)},
                  {"model", model.name},
                  {"status", "in_progress"},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"output", json::array()},
                  {"parallel_tool_calls", body["parallel_tool_calls"].flag(true)},
                  {"tool_choice", body["tool_choice"] ? *body["tool_choice"] : "auto"},
                  {"tools", body["tools"] ? *body["tools"] : json::array()}} {}

  std::string begin(const results& /*so_far*/) override {
    const std::string created = event("created", {{"response", response_}});
    return created + event("in_progress", {{"response", response_}});
  }

  std::string end(const results& all) override {
    return event(is_cut_off(all.answers[0]) ? "incomplete" : "completed", {{"response", summary(all)}});
  }

  std::string fail(const api_error& error) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", "server_error"}, {"message", error.what()}};
    return event("failed", {{"response", response_}});
  }

 private:
  std::string event(const std::string& name, const json& members) {
    json data{{"type", "response." + name}, {"sequence_number", events_++}};
    data.update(members);
    return named_event(data);
  }

  /// One that is about a block's text.
  std::string event(const std::string& name, const block& own, json members) {
    members.update({{"item_id", id_of(own)}, {"output_index", own.index}});
    if (own.type != kind::call) members["content_index"] = 0;
    if (name.starts_with("output_text")) members["logprobs"] = json::array();
    return event(name, members);
  }

  static std::string name_of(const block& own) {
    return own.type == kind::text        ? "output_text"
           : own.type == kind::reasoning ? "reasoning_text"
                                         : "function_call_arguments";
  }

  std::string id_of(const block& own) const {
    const char* prefix = own.type == kind::text ? "msg_" : own.type == kind::reasoning ? "rs_" : "fc_";
    return prefix + items_id_ + std::to_string(own.index);
  }

  static json part_of(const block& own) {
    json part{{"type", name_of(own)}, {"text", own.text}};
    if (own.type == kind::text) part["annotations"] = json::array();
    return part;
  }

  json item_of(const block& own, bool is_done) const {
    json item{{"id", id_of(own)}, {"status", is_done ? "completed" : "in_progress"}};
    if (own.type == kind::call) {
      item.update(
          {{"type", "function_call"}, {"call_id", own.call.id}, {"name", own.call.name}, {"arguments", own.text}});
      return item;
    }
    item.update(own.type == kind::text ? json{{"type", "message"}, {"role", "assistant"}}
                                       : json{{"type", "reasoning"}, {"summary", json::array()}});
    item["content"] = is_done ? json::array({part_of(own)}) : json::array();
    return item;
  }

  std::string open(const block& own) override {
    const std::string added = event("output_item.added", {{"output_index", own.index}, {"item", item_of(own, false)}});
    return own.type == kind::call ? added : added + event("content_part.added", own, {{"part", part_of(own)}});
  }

  std::string grow(const block& own, const std::string& more) override {
    return event(name_of(own) + ".delta", own, {{"delta", more}});
  }

  std::string close(const block& own) override {
    std::string events = event(
        name_of(own) + ".done", own,
        own.type == kind::call ? json{{"name", own.call.name}, {"arguments", own.text}} : json{{"text", own.text}});
    if (own.type != kind::call) events += event("content_part.done", own, {{"part", part_of(own)}});
    return events + event("output_item.done", {{"output_index", own.index}, {"item", item_of(own, true)}});
  }

  json summary(const results& all) const override {
    json response = response_;
    response["status"] = is_cut_off(all.answers[0]) ? "incomplete" : "completed";
    if (is_cut_off(all.answers[0])) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
    for (const block& each : blocks_) response["output"].push_back(item_of(each, true));
    response["usage"] = {{"input_tokens", all.prompt_tokens()},
                         {"input_tokens_details", {{"cached_tokens", all.cached_tokens()}, {"cache_write_tokens", 0}}},
                         {"output_tokens", all.answer_tokens()},
                         {"output_tokens_details", {{"reasoning_tokens", 0}}},
                         {"total_tokens", all.prompt_tokens() + all.answer_tokens()}};
    return response;
  }

  json response_;
  std::string items_id_ = new_id("");
  int events_ = 0;
};

/// The reasoning, the text and the calls of one answer come as items of their own.
void read_item(const field& item, std::vector<tgraph::message>& to) {
  const auto answer = [&](bool may_have_text) -> tgraph::message& {
    if (to.empty() || to.back().role != tgraph::role::assistant || (!may_have_text && !to.back().text.empty()))
      to.push_back({tgraph::role::assistant, ""});
    return to.back();
  };
  const std::string type = item["type"].text("message");
  if (type == "message") {
    const tgraph::role role = read_role(item["role"]);
    (role == tgraph::role::assistant ? answer(false) : to.emplace_back(tgraph::message{role, ""})).text =
        read_content(item["content"].required());
  } else if (type == "reasoning") {
    answer(false).reasoning += read_content(item["content"]->empty() ? item["summary"] : item["content"]);
  } else if (type == "function_call") {
    answer(true).tool_calls.push_back({item["name"].text(), item["arguments"].text(), item["call_id"].text()});
  } else {
    item["type"].check(type == "function_call_output", "message, reasoning, function_call or function_call_output");
    to.push_back(
        {.role = tgraph::role::tool, .text = read_content(item["output"]), .tool_call_id = item["call_id"].text()});
  }
}

}  // namespace

job read_response(const field& body, const served_model& model) {
  job wanted = read_chat_settings(body, model);
  wanted.choices = 1;
  for (const char* name : {"previous_response_id", "conversation"})
    if (body[name])
      body[name].refuse("is not supported, as this server keeps no state; send the whole history in \"input\"");
  if (std::string system = body["instructions"].text(""); !system.empty())
    wanted.messages.push_back({tgraph::role::system, std::move(system)});
  if (const field input = body["input"].required(); input->is_string()) {
    wanted.messages.push_back({tgraph::role::user, input.text()});
  } else {
    for (const field& item : input.items()) read_item(item, wanted.messages);
  }
  for (const field& tool : body["tools"].items())
    if (tool["type"].text() == "function") add_tool(tool, "parameters", wanted);  // OpenAI runs the others.
  read_tool_choice(body, wanted);
  read_format(body["text"]["format"], wanted);
  read_effort(body["reasoning"]["effort"], wanted);
  finish_chat(wanted, model);
  wanted.writer = std::make_unique<response_writer>(body, model);
  return wanted;
}

}  // namespace cli::server
