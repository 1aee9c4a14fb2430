// Anthropic's /v1/messages.
#include "blocks.hpp"
#include "reading.hpp"
#include "writing.hpp"

namespace cli::server {
namespace {

class message_writer final : public blocks_writer {
 public:
  explicit message_writer(const served_model& model) : model_(model) {}

  std::string begin(const results& so_far) override {
    json message = summary(so_far);
    message["stop_reason"] = nullptr;
    return named_event({{"type", "message_start"}, {"message", std::move(message)}});
  }

  std::string end(const results& all) override {
    const json message = summary(all);
    return named_event(
               {{"type", "message_delta"},
                {"delta", {{"stop_reason", message["stop_reason"]}, {"stop_sequence", message["stop_sequence"]}}},
                {"usage", message["usage"]}}) +
           named_event({{"type", "message_stop"}});
  }

  std::string fail(const api_error& error) override { return "event: error\n" + reply_writer::fail(error); }

 private:
  static json as_json(const block& own) {
    if (own.type == kind::text) return {{"type", "text"}, {"text", own.text}};
    if (own.type == kind::reasoning) return {{"type", "thinking"}, {"thinking", own.text}, {"signature", ""}};
    return {{"type", "tool_use"},
            {"id", own.call.id},
            {"name", own.call.name},
            {"input", own.text.empty() ? json::object() : json::parse(own.text)}};
  }

  std::string open(const block& opened) override {
    return named_event({{"type", "content_block_start"}, {"index", opened.index}, {"content_block", as_json(opened)}});
  }

  std::string grow(const block& grown, const std::string& more) override {
    const json delta = grown.type == kind::text        ? json{{"type", "text_delta"}, {"text", more}}
                       : grown.type == kind::reasoning ? json{{"type", "thinking_delta"}, {"thinking", more}}
                                                       : json{{"type", "input_json_delta"}, {"partial_json", more}};
    return named_event({{"type", "content_block_delta"}, {"index", grown.index}, {"delta", delta}});
  }

  std::string close(const block& closed) override {
    return named_event({{"type", "content_block_stop"}, {"index", closed.index}});
  }

  json summary(const results& all) const override {
    const tgraph::generation& answer = all.answers[0];
    json content = json::array();
    for (const block& each : blocks_) content.push_back(as_json(each));
    const char* reason = is_cut_off(answer)            ? "max_tokens"
                         : !answer.tool_calls.empty()  ? "tool_use"
                         : !answer.stop_string.empty() ? "stop_sequence"
                                                       : "end_turn";
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model_.name},
            {"content", std::move(content)},
            {"stop_reason", reason},
            {"stop_sequence", or_null(answer.stop_string)},
            {"usage",
             {{"input_tokens", all.prompt_tokens() - all.cached_tokens()},
              {"cache_read_input_tokens", all.cached_tokens()},
              {"cache_creation_input_tokens", 0},
              {"output_tokens", all.answer_tokens()}}}};
  }

  const served_model& model_;
  std::string id_ = new_id("msg_");
};

/// Claude Code begins with a block that changes each time, and would defeat the cache.
std::string read_system(const field& system) {
  if (!system->is_array()) return system.text("");
  std::string joined;
  for (const field& block : system.items())
    if (const std::string text = block["text"].text(); !text.starts_with("x-anthropic-billing-header"))
      joined.append(joined.empty() ? "" : "\n").append(text);
  return joined;
}

/// Each result of a tool is a message of its own, before the rest.
void read_turn(const field& turn, std::vector<tgraph::message>& to) {
  const field content = turn["content"].required();
  tgraph::message read{read_role(turn["role"]), content->is_array() ? "" : read_content(content)};
  bool has_results = false;
  for (const field& block : content->is_array() ? content.items() : std::vector<field>()) {
    const std::string type = block["type"].text();
    if (type == "text") {
      read.text.append(read.text.empty() ? "" : "\n").append(block["text"].text());
    } else if (type == "thinking") {
      read.reasoning += block["thinking"].text();
    } else if (type == "tool_use") {
      read.tool_calls.push_back({block["name"].text(), block["input"].object(), block["id"].text()});
    } else if (type == "tool_result") {
      to.push_back({.role = tgraph::role::tool,
                    .text = read_content(block["content"]),
                    .tool_call_id = block["tool_use_id"].text()});
      has_results = true;
    } else {
      block["type"].check(type == "redacted_thinking", "text, thinking, tool_use or tool_result");
    }
  }
  if (!has_results || !read.text.empty()) to.push_back(std::move(read));
}

}  // namespace

job read_message(const field& body, const served_model& model) {
  job wanted = read_chat_settings(body, model);
  wanted.choices = 1;
  if (std::string system = read_system(body["system"]); !system.empty())
    wanted.messages.push_back({tgraph::role::system, std::move(system)});
  for (const field& turn : body["messages"].required().items()) read_turn(turn, wanted.messages);
  for (const field& tool : body["tools"].items())
    if (tool["type"].text("custom") == "custom") add_tool(tool, "input_schema", wanted);  // Anthropic runs the others.

  const field choice = body["tool_choice"];
  const std::string how = choice["type"].text("auto");
  choice["type"].check(how == "auto" || how == "any" || how == "tool" || how == "none", "auto, any, tool or none");
  wanted.requires_call = how == "any" || how == "tool";
  wanted.tool_choice = {how == "tool" ? choice["name"].text() : "", !choice["disable_parallel_tool_use"].flag()};
  if (how == "none") wanted.chat.tools.clear();

  if (const field thinking = body["thinking"]["type"]) wanted.chat.thinking = thinking.text() != "disabled";
  read_format(body["output_config"]["format"].otherwise(body["output_format"]), wanted);
  finish_chat(wanted, model);
  wanted.writer = std::make_unique<message_writer>(model);
  return wanted;
}

json count_message_tokens(const field& body, const served_model& model) {
  const job wanted = read_message(body, model);
  return {{"input_tokens", model.chat_format().encode(wanted.messages, wanted.chat).size()}};
}

}  // namespace cli::server
