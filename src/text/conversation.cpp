#include <tgraph/text/conversation.hpp>

#include <utility>

namespace tgraph {
namespace {

generation_options stopping_at(token end, generation_options options) {
  options.stop_tokens.push_back(end);
  return options;
}

}  // namespace

conversation::conversation(model& model, const tokenizer& tokenizer, const conversation_options& options)
    : format_(tokenizer, options.format),
      generator_(model, tokenizer, stopping_at(format_.end_of_turn(), options.generation)) {
  if (!options.system.empty()) messages_.push_back({role::system, options.system});
}

generation conversation::reply(std::string_view text, const text_callback& on_text) {
  std::vector<message> next = messages_;
  next.push_back({role::user, std::string(text)});
  generation answer = generator_.run(format_.encode(next), {}, on_text);
  next.push_back({role::assistant, answer.text});
  messages_ = std::move(next);
  return answer;
}

}  // namespace tgraph
