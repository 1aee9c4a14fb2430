#include "text_requests.hpp"

#include "chat_template.hpp"
#include "stop_strings.hpp"

#include <tgraph/text/text_decoder.hpp>

#include <algorithm>
#include <utility>

namespace tgraph::detail {
namespace {

struct text_adder {
  text_decoder decoder;
  stop_string_filter filter;
  std::function<bool(event&)> on_event;
  std::string whole{};

  bool operator()(event& next) {
    if (!next.answer) {
      next.text = filter.push(decoder.push(next.id));
    } else if (next.answer->reason != stop_reason::cancelled && !next.failure) {
      next.text = filter.push(decoder.finish());
      next.text += filter.finish();
    }
    whole += next.text;
    if (next.answer) next.answer->text = std::move(whole);
    if (next.answer && !next.failure && filter.has_stopped()) next.answer->reason = stop_reason::stop_string;
    return (!on_event || on_event(next)) && !filter.has_stopped();
  }
};

/// A template may rewrite the last answer once another message follows, and all since the user's last once the user
/// speaks again, as those do that drop reasoning. So the next prompt leaves this one at one of those two places.
std::vector<int> turn_boundaries(const chat_format& format, std::span<const message> messages, chat_options options,
                                 std::span<const token> prompt) {
  options.add_generation_prompt = false;
  const auto after_user =
      std::ranges::find(messages.rbegin(), messages.rend(), tgraph::role::user, &message::role).base();
  std::vector<int> boundaries;
  for (const auto end : {after_user, messages.end()}) {
    if (end == messages.begin() || (!boundaries.empty() && end == after_user)) continue;
    try {
      const std::vector<token> shorter = format.encode({messages.begin(), end}, options);
      boundaries.push_back(static_cast<int>(std::ranges::mismatch(prompt, shorter).in1 - prompt.begin()));
    } catch (const error&) {
      break;  // A template may refuse a part of a chat, which costs only time.
    }
  }
  return boundaries;
}

}  // namespace

std::vector<token> encode_prompt(const tokenizer& words, std::string_view prompt) {
  std::vector<token> tokens = words.encode(prompt);
  // A model predicts only from a token, so an empty prompt takes the start token even if others do not.
  if (tokens.empty() && words.start_token()) tokens.push_back(*words.start_token());
  return tokens;
}

request with_text(request wanted, const tokenizer& words, bool continues) {
  generation_options& options = wanted.options;
  options.stop_tokens.insert(options.stop_tokens.end(), words.stop_tokens().begin(), words.stop_tokens().end());
  // The rows that pad a model's vocabulary were never trained, and stand for no text.
  int& vocabulary = options.sampling.vocabulary;
  if (vocabulary == 0 || vocabulary > words.size()) vocabulary = words.size();
  wanted.on_event =
      text_adder{text_decoder(words, std::span(wanted.prompt).first(continues ? wanted.prompt.size() : 0)),
                 stop_string_filter(std::exchange(options.stop_strings, {})), std::move(wanted.on_event)};
  return wanted;
}

bool continues_answer(std::span<const message> messages, const chat_options& prompt) {
  return prompt.add_generation_prompt && is_begun_answer(messages.back());
}

request chat_request(const chat_format& format, std::span<const message> messages, const chat_options& prompt,
                     request wanted, const model_info& info) {
  wanted.prompt = format.encode(messages, prompt);
  wanted.options.stop_tokens.push_back(format.end_of_turn());
  if (info.is_recurrent || info.sliding_window > 0)
    wanted.boundaries = turn_boundaries(format, messages, prompt, wanted.prompt);
  return with_text(std::move(wanted), format.tokenizer(), continues_answer(messages, prompt));
}

}  // namespace tgraph::detail
