// OpenAI's /v1/completions.
#include <algorithm>

#include "infill.hpp"
#include "reading.hpp"
#include "writing.hpp"

namespace cli::server {
namespace {

class completion_writer final : public choices_writer {
 public:
  completion_writer(const field& body, const served_model& model, const job& wanted)
      : choices_writer(body, model, "cmpl-", "text_completion", "text_completion"),
        echoes_(body["echo"].flag()),
        is_scored_(wanted.options.logprobs),
        offsets_(wanted.prompts.size() * wanted.choices) {}

  std::string begin(const results& so_far) override {
    std::string events;
    for (int answer = 0; echoes_ && answer < std::ssize(offsets_); ++answer)
      events += chunk(choice(answer, model_.tokenizer.decode(so_far.prompt_of(answer)), {}, nullptr));
    return events;
  }

  std::string add(int answer, const tgraph::event& next, const results& so_far) override {
    if (next.answer) return chunk(choice(answer, next.text, {}, finish_reason(*next.answer)), &so_far);
    if (next.text.empty() && !is_scored_) return {};
    json scores;
    if (is_scored_) add_score(scores, answer, next.logprobs);
    return chunk(choice(answer, next.text, std::move(scores), nullptr));
  }

 private:
  static json choice(int answer, const std::string& text, json scores, json reason) {
    return {{"index", answer}, {"text", text}, {"logprobs", std::move(scores)}, {"finish_reason", std::move(reason)}};
  }

  /// Offsets count characters.
  void add_score(json& scores, int answer, const tgraph::token_logprobs& scored, bool is_first = false) {
    const std::string piece(model_.tokenizer.piece(scored.id));
    json rivals;
    const auto add_rival = [&](tgraph::token id, float logprob) {  // Parts of characters may be spelled alike.
      rivals.emplace(json::parse(spelled(model_.tokenizer.piece(id))).get<std::string>(), finite(logprob));
    };
    for (const auto [id, logprob] : scored.top) add_rival(id, logprob);
    if (!is_first) add_rival(scored.id, scored.logprob);
    scores["tokens"].push_back(piece);
    scores["token_logprobs"].push_back(is_first ? json() : json(finite(scored.logprob)));
    scores["top_logprobs"].push_back(std::move(rivals));
    scores["text_offset"].push_back(offsets_[answer]);
    if (!model_.tokenizer.is_special(scored.id))
      offsets_[answer] += std::ranges::count_if(piece, [](char byte) { return (byte & 0xc0) != 0x80; });
  }

  json whole_choice(int answer, const results& all) override {
    const tgraph::generation& own = all.answers[answer];
    const std::vector<tgraph::token>& prompt = all.prompt_of(answer);
    json scores;
    if (is_scored_ && echoes_) add_score(scores, answer, {prompt[0]}, true);
    for (const auto* tokens : {&own.prompt_logprobs, &own.logprobs})
      for (const tgraph::token_logprobs& each : *tokens) add_score(scores, answer, each);
    return choice(answer, (echoes_ ? model_.tokenizer.decode(prompt) : "") + own.text, std::move(scores),
                  finish_reason(own));
  }

  bool echoes_;
  bool is_scored_;
  std::vector<std::ptrdiff_t> offsets_;
};

}  // namespace

job read_completion(const field& body, const served_model& model) {
  job wanted = read_settings(body, model);
  if (const std::string suffix = body["suffix"].text(""); suffix.empty()) {
    wanted.prompts = read_prompts(body["prompt"], model);
  } else {
    fill_in_the_middle(wanted, model, body["prompt"].text(), suffix);
  }
  read_format(body["response_format"], wanted);
  if (body["best_of"].whole(1, 1) > wanted.choices) body["best_of"].refuse("is not supported");

  tgraph::generation_options& options = wanted.options;
  options.logprobs = static_cast<bool>(body["logprobs"]);
  options.top_logprobs = body["logprobs"].whole(0, 0, 20);
  options.prompt_logprobs = options.logprobs && body["echo"].flag();
  if (options.prompt_logprobs && wanted.streams) body["stream"].refuse("cannot give the log-probabilities of a prompt");
  // lm-evaluation-harness drops the last score, so there must be one even for a token that ends the text.
  options.ignores_end |= options.prompt_logprobs && options.max_tokens == 1;
  wanted.writer = std::make_unique<completion_writer>(body, model, wanted);
  return wanted;
}

}  // namespace cli::server
