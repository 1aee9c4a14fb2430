// llama-server's own endpoints.
#include "infill.hpp"
#include "reading.hpp"
#include "writing.hpp"

namespace cli::server {
namespace {

class native_writer final : public reply_writer {
 public:
  native_writer(const field& body, const served_model& model, bool is_scored)
      : model_(model), returns_tokens_(body["return_tokens"].flag()), is_scored_(is_scored) {}

  std::string add(int answer, const tgraph::event& next, const results& so_far) override {
    if (next.answer) return data_event(ending(answer, next.text, so_far));
    json piece{{"index", answer}, {"content", next.text}, {"tokens", {next.id}}, {"stop", false}};
    if (is_scored_) piece["completion_probabilities"].push_back(scored_token(next.logprobs, model_.tokenizer));
    return data_event(piece);
  }

  std::string end(const results& /*all*/) override { return {}; }

  json whole(const results& all) override {
    json replies = json::array();
    for (int answer = 0; answer < std::ssize(all.answers); ++answer) {
      const tgraph::generation& own = all.answers[answer];
      json& reply = replies.emplace_back(ending(answer, own.text, all));
      if (returns_tokens_) reply["tokens"] = own.tokens;
      for (const tgraph::token_logprobs& each : own.logprobs)
        reply["completion_probabilities"].push_back(scored_token(each, model_.tokenizer));
    }
    return replies.size() == 1 ? replies[0] : replies;
  }

 private:
  json ending(int answer, const std::string& text, const results& all) const {
    const tgraph::generation& own = all.answers[answer];
    const results alone{{all.prompt_of(answer)}, 1, {own}, all.prompt_seconds, all.answer_seconds};
    return {{"index", answer},
            {"content", text},
            {"tokens", json::array()},
            {"stop", true},
            {"model", model_.name},
            {"stop_type", is_cut_off(own)           ? "limit"
                          : own.stop_string.empty() ? "eos"
                                                    : "word"},
            {"stopping_word", own.stop_string},
            {"truncated", own.reason == tgraph::stop_reason::context_full},
            {"tokens_predicted", alone.answer_tokens()},
            {"tokens_evaluated", own.prompt_tokens},
            {"tokens_cached", own.cached_tokens},
            {"timings", timings_of(alone)}};
  }

  const served_model& model_;
  bool returns_tokens_;
  bool is_scored_;
};

job read_native_settings(const field& body, const served_model& model) {
  job wanted = read_settings(body, model);
  wanted.options.top_logprobs = body["n_probs"].whole(0, 0, 20);
  wanted.options.logprobs = wanted.options.top_logprobs > 0;
  wanted.writer = std::make_unique<native_writer>(body, model, wanted.options.logprobs);
  return wanted;
}

}  // namespace

job read_native_completion(const field& body, const served_model& model) {
  job wanted = read_native_settings(body, model);
  wanted.prompts = read_prompts(body["prompt"], model);
  return wanted;
}

job read_infill(const field& body, const served_model& model) {
  job wanted = read_native_settings(body, model);
  fill_in_the_middle(wanted, model, body["input_prefix"].text(), body["input_suffix"].text(),
                     body["input_extra"].items(), body["prompt"].text(""));
  return wanted;
}

json tokenize(const field& body, const served_model& model) {
  const tgraph::encode_options how{.add_start = body["add_special"].flag(),
                                   .parse_special = body["parse_special"].flag(true)};
  const std::vector<tgraph::token> ids = model.tokenizer.encode(body["content"].text(), how);
  if (!body["with_pieces"].flag()) return {{"tokens", ids}};
  json tokens = json::array();
  for (const tgraph::token id : ids) {
    const std::string_view piece = model.tokenizer.piece(id);
    const bool is_text = json::parse(spelled(piece)) == piece;
    tokens.push_back(
        {{"id", id}, {"piece", is_text ? json(piece) : json(std::vector<std::uint8_t>(piece.begin(), piece.end()))}});
  }
  return {{"tokens", std::move(tokens)}};
}

json detokenize(const field& body, const served_model& model) {
  std::string text;
  for (const tgraph::token id : read_tokens(body["tokens"], model)) text += model.tokenizer.piece(id);
  return {{"content", text}};
}

}  // namespace cli::server
