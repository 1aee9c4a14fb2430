#include "writing.hpp"

#include <random>
#include <utility>

namespace cli::server {
namespace {

json usage_of(const results& all) {
  return {{"prompt_tokens", all.prompt_tokens()},
          {"completion_tokens", all.answer_tokens()},
          {"total_tokens", all.prompt_tokens() + all.answer_tokens()},
          {"prompt_tokens_details", {{"cached_tokens", all.cached_tokens()}}}};
}

}  // namespace

int results::prompt_tokens() const {
  std::size_t total = 0;
  for (const std::vector<tgraph::token>& prompt : prompts) total += prompt.size();
  return static_cast<int>(total);
}

int results::cached_tokens() const {
  int total = 0;
  for (std::size_t first = 0; first < answers.size(); first += choices) total += answers[first].cached_tokens;
  return total;
}

int results::answer_tokens() const {
  std::size_t total = 0;
  for (const tgraph::generation& answer : answers)
    total +=
        answer.tokens.size() + (answer.prompt_tokens > 0 && answer.reason == tgraph::stop_reason::stop_token ? 1 : 0);
  return static_cast<int>(total);
}

std::string new_id(std::string_view prefix) {
  std::random_device random;
  std::string id(prefix);
  for (int word = 0; word < 3; ++word)
    for (unsigned bits = random(), digit = 0; digit < 8; ++digit, bits >>= 4) id += "0123456789abcdef"[bits & 15];
  return id;
}

json scored_token(const tgraph::token_logprobs& scored, const tgraph::tokenizer& tokenizer) {
  const auto entry = [&](tgraph::token id, float logprob) {
    const std::string_view piece = tokenizer.piece(id);
    return json{{"id", id},
                {"token", piece},
                {"logprob", finite(logprob)},
                {"bytes", std::vector<std::uint8_t>(piece.begin(), piece.end())}};
  };
  json own = entry(scored.id, scored.logprob);
  json& rivals = own["top_logprobs"] = json::array();
  for (const auto [id, logprob] : scored.top) rivals.push_back(entry(id, logprob));
  return own;
}

json timings_of(const results& all) {
  json timings{{"cache_n", all.cached_tokens()}};
  const auto add = [&](const std::string& phase, int tokens, int timed_tokens, double seconds) {
    timings[phase + "_n"] = tokens;
    timings[phase + "_ms"] = 1e3 * seconds;
    timings[phase + "_per_token_ms"] = timed_tokens > 0 ? 1e3 * seconds / timed_tokens : 0;
    timings[phase + "_per_second"] = seconds > 0 ? timed_tokens / seconds : 0;
  };
  const int computed = all.prompt_tokens() - all.cached_tokens();
  add("prompt", computed, computed, all.prompt_seconds);
  add("predicted", all.answer_tokens(), std::max(all.answer_tokens() - 1, 0),
      all.answer_seconds);  // The prompt's step gave one.
  return timings;
}

json choices_writer::envelope(const char* kind, json choices) const {
  return {
      {"id", id_}, {"object", kind}, {"created", created_}, {"model", model_.name}, {"choices", std::move(choices)}};
}

std::string choices_writer::chunk(json choice, const results* at_end) const {
  json data = envelope(chunk_kind_, json::array({std::move(choice)}));
  if (at_end != nullptr) data["timings"] = timings_of(*at_end);
  return data_event(data);
}

std::string choices_writer::end(const results& all) {
  json last = envelope(chunk_kind_, json::array());
  last["usage"] = usage_of(all);
  return (streams_usage_ ? data_event(last) : "") + "data: [DONE]\n\n";
}

json choices_writer::whole(const results& all) {
  json choices = json::array();
  for (int answer = 0; answer < std::ssize(all.answers); ++answer) choices.push_back(whole_choice(answer, all));
  json reply = envelope(kind_, std::move(choices));
  reply["usage"] = usage_of(all);
  reply["timings"] = timings_of(all);
  return reply;
}

}  // namespace cli::server
