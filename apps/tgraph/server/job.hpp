#pragma once

#include <tgraph/grammar/grammar.hpp>
#include <tgraph/io/open.hpp>
#include <tgraph/text/chat_format.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "field.hpp"

// Every endpoint that generates translates its request into a `job`, and the events into its own reply.
namespace cli::server {

/// As the seed of the server's own settings, it gives each request a new one.
inline constexpr std::uint64_t random_seed = ~std::uint64_t{0};

/// What requests are read against.
struct served_model {
  std::string name;
  std::string path;
  tgraph::tokenizer tokenizer;
  std::optional<tgraph::chat_format> format;  ///< Nothing if the model has no template.
  tgraph::generation_options generation;      ///< What a request leaves out.
  tgraph::chat_options chat;
  std::vector<tgraph::adapter_file> adapters{};

  const tgraph::chat_format& chat_format() const {
    if (!format) throw api_error(400, "the model has no chat template; start the server with --chat-template-file");
    return *format;
  }
};

/// A job's answers, as far as they have come. Each prompt has `choices` of them in turn.
struct results {
  std::vector<std::vector<tgraph::token>> prompts;
  int choices = 1;
  std::vector<tgraph::generation> answers{};
  double prompt_seconds = 0;  ///< Until the first token.
  double answer_seconds = 0;

  const std::vector<tgraph::token>& prompt_of(int answer) const { return prompts[answer / choices]; }
  int prompt_tokens() const;
  int cached_tokens() const;
  int answer_tokens() const;  ///< With those that ended them.
};

/// Writes a reply, either as server-sent events or whole.
class reply_writer {
 public:
  reply_writer() = default;
  reply_writer(const reply_writer&) = delete;
  reply_writer& operator=(const reply_writer&) = delete;
  virtual ~reply_writer() = default;

  virtual std::string begin(const results& /*so_far*/) { return {}; }
  virtual std::string add(int answer, const tgraph::event& next, const results& so_far) = 0;
  virtual std::string end(const results& all) = 0;
  virtual std::string fail(const api_error& error) { return "data: " + error.body() + "\n\n"; }

  virtual json whole(const results& all) = 0;
};

struct job {
  std::vector<tgraph::message> messages;  ///< Either these or prompts.
  tgraph::chat_options chat;
  std::vector<std::vector<tgraph::token>> prompts;
  tgraph::generation_options options;
  int choices = 1;
  bool streams = false;

  std::string schema;  ///< At most one of these two.
  std::string gbnf;
  bool requires_call = false;
  tgraph::tool_choice tool_choice;

  std::unique_ptr<reply_writer> writer;
};

using job_reader = job (*)(const field& body, const served_model& model);

job read_chat_completion(const field& body, const served_model& model);
job read_completion(const field& body, const served_model& model);
job read_response(const field& body, const served_model& model);
job read_message(const field& body, const served_model& model);
job read_native_completion(const field& body, const served_model& model);
job read_infill(const field& body, const served_model& model);

// These need no model to run.
using query = json (*)(const field& body, const served_model& model);

json count_message_tokens(const field& body, const served_model& model);
json tokenize(const field& body, const served_model& model);
json detokenize(const field& body, const served_model& model);
json apply_template(const field& body, const served_model& model);

}  // namespace cli::server
