#include <tgraph/text/conversation.hpp>

#include "chat_template.hpp"
#include "text_requests.hpp"

#include <utility>

namespace tgraph {
namespace {

/// An answer that is not sorted is kept as the model wrote it, so reasoning that was begun joins the text that
/// completes it.
void extend(message& begun, const generation& more, bool is_sorted) {
  std::string& text = begun.parts.empty() ? begun.text : begun.parts.back();
  if (!is_sorted && detail::stops_in_reasoning(begun)) text = std::exchange(begun.reasoning, {});
  text += more.text;
  begun.reasoning += more.reasoning;
  begun.tool_calls = more.tool_calls;
}

}  // namespace

conversation::conversation(model& model, const tokenizer& tokenizer, const conversation_options& options)
    : conversation(model, chat_format(tokenizer, options.format), options.generation, options.prompt) {
  if (!options.system.empty()) messages_.push_back({role::system, options.system});
}

conversation::conversation(model& model, chat_format format, const generation_options& generation, chat_options prompt)
    : format_(std::move(format)), prompt_(std::move(prompt)), generator_(model, format_.tokenizer(), generation) {}

generation conversation::reply(std::string_view text, const text_callback& on_text) {
  return answer(followed_by(text), nullptr, on_text);
}

generation conversation::reply(std::string_view text, const generation_options& options, const text_callback& on_text) {
  return answer(followed_by(text), &options, on_text);
}

generation conversation::respond(const text_callback& on_text) { return answer(messages_, nullptr, on_text); }

generation conversation::respond(const generation_options& options, const text_callback& on_text) {
  return answer(messages_, &options, on_text);
}

std::vector<message> conversation::followed_by(std::string_view text) const {
  std::vector<message> history = messages_;
  history.push_back({role::user, std::string(text)});
  return history;
}

generation conversation::answer(std::vector<message> history, const generation_options* options,
                                const text_callback& on_text) {
  request wanted = generator::request_for({}, options != nullptr ? *options : generator_.options_, on_text);
  generation result = generator_.run(
      detail::chat_request(format_, history, prompt_, std::move(wanted), generator_.info()), options == nullptr);
  if (!detail::continues_answer(history, prompt_)) history.push_back({role::assistant, ""});
  extend(history.back(), result, prompt_.sorts_answer());
  messages_ = std::move(history);
  return result;
}

}  // namespace tgraph
