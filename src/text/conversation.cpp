#include <tgraph/text/conversation.hpp>

#include "chat_template.hpp"

#include <utility>

namespace tgraph {
namespace {

generation_options stopping_at(token end, generation_options options) {
  options.stop_tokens.push_back(end);
  return options;
}

/// An answer is kept as the model wrote it, so reasoning that was begun joins the text that completes it.
void extend(message& begun, std::string_view more) {
  std::string& text = begun.parts.empty() ? begun.text : begun.parts.back();
  if (detail::stops_in_reasoning(begun)) text = std::exchange(begun.reasoning, {});
  text += more;
}

}  // namespace

conversation::conversation(model& model, const tokenizer& tokenizer, const conversation_options& options)
    : conversation(model, chat_format(tokenizer, options.format), options.generation, options.prompt) {
  if (!options.system.empty()) messages_.push_back({role::system, options.system});
}

conversation::conversation(model& model, chat_format format, const generation_options& generation, chat_options prompt)
    : format_(std::move(format)),
      prompt_(std::move(prompt)),
      generator_(model, format_.tokenizer(), stopping_at(format_.end_of_turn(), generation)) {}

generation conversation::reply(std::string_view text, const text_callback& on_text) {
  std::vector<message> history = messages_;
  history.push_back({role::user, std::string(text)});
  return answer(std::move(history), on_text);
}

generation conversation::respond(const text_callback& on_text) { return answer(messages_, on_text); }

generation conversation::answer(std::vector<message> history, const text_callback& on_text) {
  const std::vector<token> prompt = format_.encode(history, prompt_);
  const bool is_begun = prompt_.add_generation_prompt && detail::is_begun_answer(history.back());
  generation result = generator_.run(prompt, is_begun ? prompt : std::span<const token>(), on_text);
  if (!is_begun) history.push_back({role::assistant, ""});
  extend(history.back(), result.text);
  messages_ = std::move(history);
  return result;
}

}  // namespace tgraph
