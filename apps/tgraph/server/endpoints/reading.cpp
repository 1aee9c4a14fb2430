#include "reading.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <random>

namespace cli::server {
namespace {

tgraph::token token_in(const field& id, const served_model& model) {
  return id.required().whole(0, 0, model.tokenizer.size() - 1);
}

/// An object by token ids, or llama-server's list of pairs.
std::vector<tgraph::candidate> read_biases(const field& biases, const served_model& model) {
  std::vector<tgraph::candidate> found;
  const auto add = [&](const field& id, const field& bias) {
    const float value =
        *bias == false ? -std::numeric_limits<float>::infinity() : bias.number(0, -1'000'000, 1'000'000);
    found.push_back({token_in(id, model), value});
  };
  if (biases->is_object()) {
    for (const auto& [key, bias] : biases->items()) {
      int id = 0;
      const auto [end, status] = std::from_chars(key.data(), key.data() + key.size(), id);
      biases.check(status == std::errc() && end == key.data() + key.size(), "an object whose keys are token ids");
      add(field(id, "logit_bias"), field(bias, "logit_bias"));
    }
    return found;
  }
  for (const field& pair : biases.items()) {
    const std::vector<field> two = pair.items();
    pair.check(two.size() == 2, "a token id and its bias");
    add(two[0], two[1]);
  }
  return found;
}

void read_sampling(const field& body, const served_model& model, tgraph::sampling_options& to) {
  to.temperature = body["temperature"].number(to.temperature, 0, 1000);
  to.top_k = std::max(body["top_k"].whole(to.top_k, -1), 0);
  to.top_p = std::max(body["top_p"].number(to.top_p, 0, 1), 1e-9F);
  to.min_p = body["min_p"].number(to.min_p, 0, 1);
  to.presence_penalty = body["presence_penalty"].number(to.presence_penalty, -100, 100);
  to.frequency_penalty = body["frequency_penalty"].number(to.frequency_penalty, -100, 100);
  to.repetition_penalty =
      body["repeat_penalty"].otherwise(body["repetition_penalty"]).number(to.repetition_penalty, 0, 1000);
  to.penalty_window = std::max(body["repeat_last_n"].whole(to.penalty_window, -1), 0);
  if (*body["repeat_last_n"] == 0) {  // In llama-server that turns them off.
    to.repetition_penalty = 1;
    to.presence_penalty = to.frequency_penalty = 0;
  }
  to.logit_bias = read_biases(body["logit_bias"], model);

  const field seed = body["seed"];
  seed.check(!seed || seed->is_number_integer(), "a whole number");
  const bool is_random = seed ? *seed == -1 || *seed == 0xffffffffU : to.seed == random_seed;
  to.seed = is_random ? std::random_device{}() : seed ? seed->get<std::uint64_t>() : to.seed;

  for (const auto& [name, neutral] : {std::pair{"mirostat", 0},
                                      {"typical_p", 1},
                                      {"dry_multiplier", 0},
                                      {"xtc_probability", 0},
                                      {"dynatemp_range", 0},
                                      {"top_n_sigma", -1}})
    if (const field given = body[name]; given && *given != neutral) given.refuse("is a sampler that tgraph lacks");
}

/// As in llama-server, those that a list leaves out have no effect. Without a list, the server's scales hold.
std::vector<float> read_adapter_scales(const field& list, const served_model& model) {
  const auto count = static_cast<int>(model.adapters.size());
  std::vector<float> scales(list ? count : 0);
  for (const field& each : list.items()) {
    if (count == 0) list.refuse("names an adapter, but the server has none; start it with --lora");
    scales[each["id"].required().whole(0, 0, count - 1)] = each["scale"].required().number(0, -1000, 1000);
  }
  return scales;
}

}  // namespace

job read_settings(const field& body, const served_model& model) {
  body.check(body->is_object(), "a JSON object");
  job wanted;
  tgraph::generation_options& options = wanted.options = model.generation;
  read_sampling(body, model, options.sampling);
  const field limit = body["max_completion_tokens"]
                          .otherwise(body["max_tokens"])
                          .otherwise(body["max_output_tokens"])
                          .otherwise(body["n_predict"]);
  if (const int most = limit.whole(-1, -1); most >= 0) options.max_tokens = most;
  const field stop = body["stop"].otherwise(body["stop_sequences"]);
  for (const field& each : stop->is_string() ? std::vector{stop} : stop.items())
    if (!each.text().empty()) options.stop_strings.push_back(each.text());
  options.ignores_end = body["ignore_eos"].flag();
  options.shares_cache = body["cache_prompt"].flag(true);
  options.adapter_scales = read_adapter_scales(body["lora"], model);

  wanted.choices = body["n"].whole(1, 1, 128);
  wanted.streams = body["stream"].flag();
  wanted.gbnf = body["grammar"].text("");
  if (body["json_schema"]) wanted.schema = body["json_schema"].object();
  for (const char* name : {"audio", "image_data"})
    if (const field given = body[name]; !given->empty()) given.refuse("is not supported");
  return wanted;
}

job read_chat_settings(const field& body, const served_model& model) {
  job wanted = read_settings(body, model);
  wanted.chat = model.chat;
  wanted.chat.separates_reasoning = true;
  const field arguments = body["chat_template_kwargs"];
  arguments.check(!arguments || arguments->is_object(), "an object");
  for (const auto& [name, value] : arguments->items()) set_template_argument(wanted, name, value);
  return wanted;
}

void set_template_argument(job& wanted, const std::string& name, const json& value) {
  json all = wanted.chat.arguments.empty() ? json::object() : json::parse(wanted.chat.arguments);
  if (all.size() >= 256) throw api_error(400, "there are over 256 arguments for the template", "chat_template_kwargs");
  all[name] = value;
  wanted.chat.arguments = spelled(all);
}

void read_effort(const field& effort, job& wanted) {
  if (!effort) return;
  if (effort.text() == "none") {
    wanted.chat.thinking = false;
  } else {
    set_template_argument(wanted, "reasoning_effort", *effort);
  }
}

void read_format(const field& format, job& wanted) {
  const std::string type = format["type"].text("text");
  if (type == "text") return;
  format["type"].check(type == "json_object" || type == "json_schema", "text, json_object or json_schema");
  const field schema = format["json_schema"]["schema"].otherwise(format["schema"]);
  wanted.schema = schema || type == "json_schema" ? schema.object() : R"({"type":"object"})";
}

std::string read_content(const field& content) {
  if (!content->is_array()) {
    content.check(!content || content->is_string(), "a string or a list of parts");
    return content.text("");
  }
  std::string joined;
  for (const field& part : content.items()) {
    const std::string type = part["type"].text();
    part["type"].check(type == "text" || type.ends_with("_text") || type == "refusal",
                       "text, as this server has no images, audio or files");
    joined.append(joined.empty() ? "" : "\n").append(part[type == "refusal" ? type : "text"].text());
  }
  return joined;
}

tgraph::role read_role(const field& role) {
  const std::string name = role.text();
  if (name == "system" || name == "developer") return tgraph::role::system;
  if (name == "user") return tgraph::role::user;
  if (name == "assistant") return tgraph::role::assistant;
  role.check(name == "tool" || name == "function", "system, developer, user, assistant or tool");
  return tgraph::role::tool;
}

void add_tool(const field& function, const std::string& schema_key, job& wanted) {
  const field schema = function[schema_key];
  schema.check(!schema || schema->is_object(), "an object");
  const json parameters = schema ? *schema : json{{"type", "object"}, {"properties", json::object()}};
  wanted.chat.tools.push_back(spelled({{"type", "function"},
                                       {"function",
                                        {{"name", function["name"].text()},
                                         {"description", function["description"].text("")},
                                         {"parameters", parameters}}}}));
}

void read_tool_choice(const field& body, job& wanted) {
  wanted.tool_choice.allows_several = body["parallel_tool_calls"].flag(true);
  const field choice = body["tool_choice"];
  if (choice->is_object()) {
    wanted.tool_choice.name = choice["function"]["name"].otherwise(choice["name"]).text();
    wanted.requires_call = true;
    return;
  }
  const std::string how = choice.text("auto");
  choice.check(how == "auto" || how == "none" || how == "required", "auto, none, required or a function");
  wanted.requires_call = how == "required";
  if (how == "none") wanted.chat.tools.clear();
}

void finish_chat(job& wanted, const served_model& model) {
  std::vector<tgraph::message>& messages = wanted.messages;
  if (messages.empty()) throw api_error(400, "there are no messages", "messages");
  const auto is_system = [](const tgraph::message& each) { return each.role == tgraph::role::system; };
  if (const auto others = std::ranges::find_if_not(messages, is_system); others > messages.begin()) {
    for (auto each = messages.begin() + 1; each != others; ++each) messages[0].text.append("\n\n").append(each->text);
    messages.erase(messages.begin() + 1, others);
  }
  std::map<std::string, std::string> names;
  for (tgraph::message& each : messages) {
    for (const tgraph::tool_call& call : each.tool_calls) names[call.id] = call.name;
    if (each.role == tgraph::role::tool && each.name.empty()) each.name = names[each.tool_call_id];
  }
  if (!wanted.chat.tools.empty() && model.chat_format().syntax().style == tgraph::call_style::none)
    throw api_error(
        400, "the model's chat template has no known syntax for tool calls; give another with --chat-template-file",
        "tools");
}

std::vector<tgraph::token> read_tokens(const field& ids, const served_model& model) {
  ids.required().check(ids->is_array(), "a list of token ids");
  std::vector<tgraph::token> tokens;
  for (const json& id : *ids) {
    if (!id.is_number_unsigned() || id >= model.tokenizer.size())
      ids.refuse("must have only token ids below " + std::to_string(model.tokenizer.size()));
    tokens.push_back(id.get<tgraph::token>());
  }
  return tokens;
}

std::vector<std::vector<tgraph::token>> read_prompts(const field& prompt, const served_model& model) {
  const bool is_list = prompt.required()->is_array() && !prompt->empty() && !prompt->front().is_number();
  prompt.check(!is_list || prompt->size() <= most_answers, "at most " + std::to_string(most_answers) + " prompts");
  std::vector<std::vector<tgraph::token>> prompts;
  for (const field& each : is_list ? prompt.items() : std::vector{prompt}) {
    prompts.push_back(each->is_array() ? read_tokens(each, model)
                                       : model.tokenizer.encode(each.text(), {.parse_special = true}));
    const auto start = model.tokenizer.start_token();
    if (prompts.back().empty() && start) prompts.back().push_back(*start);
  }
  return prompts;
}

}  // namespace cli::server
