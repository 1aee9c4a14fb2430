#pragma once

#include <ctime>

#include "server/job.hpp"

// The parts of replies that several endpoints have.
namespace cli::server {

std::string new_id(std::string_view prefix);

inline std::string data_event(const json& data) { return "data: " + spelled(data) + "\n\n"; }

/// An event that is named by its "type".
inline std::string named_event(const json& data) {
  return "event: " + data["type"].get<std::string>() + '\n' + data_event(data);
}

inline bool is_cut_off(const tgraph::generation& answer) {
  return answer.reason == tgraph::stop_reason::token_limit || answer.reason == tgraph::stop_reason::context_full;
}

inline const char* finish_reason(const tgraph::generation& answer) {
  return is_cut_off(answer) ? "length" : answer.tool_calls.empty() ? "stop" : "tool_calls";
}

/// JSON has no infinity.
inline float finite(float logprob) { return std::max(logprob, -9999.0F); }

/// A token, its bytes and its log-probability, with the likeliest in its place.
json scored_token(const tgraph::token_logprobs& scored, const tgraph::tokenizer& tokenizer);

json timings_of(const results& all);

/// What the replies of chat and of plain completions have in common.
class choices_writer : public reply_writer {
 public:
  choices_writer(const field& body, const served_model& model, const char* prefix, const char* kind,
                 const char* chunk_kind)
      : model_(model),
        kind_(kind),
        chunk_kind_(chunk_kind),
        id_(new_id(prefix)),
        streams_usage_(body["stream_options"]["include_usage"].flag()) {}

  std::string end(const results& all) final;
  json whole(const results& all) final;

 protected:
  virtual json whole_choice(int answer, const results& all) = 0;

  /// The one that ends an answer has the timings, as in llama-server.
  std::string chunk(json choice, const results* at_end = nullptr) const;

  const served_model& model_;

 private:
  json envelope(const char* kind, json choices) const;

  const char* kind_;
  const char* chunk_kind_;
  std::string id_;
  bool streams_usage_;
  std::time_t created_ = std::time(nullptr);
};

}  // namespace cli::server
