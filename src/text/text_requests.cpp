#include "text_requests.hpp"

#include "chat_template.hpp"
#include "stop_strings.hpp"

#include <tgraph/text/text_decoder.hpp>

#include <algorithm>
#include <utility>

namespace tgraph::detail {
namespace {

/// Gives events their text. Stop strings apply to that, and not to reasoning or calls.
struct text_adder {
  tokenizer words;
  text_decoder decoder;
  stop_string_filter filter;
  std::function<bool(event&)> on_event;
  std::optional<reply_reading> reading;
  reply_part whole{};

  bool operator()(event& next) {
    const bool is_ended = next.answer && next.answer->reason != stop_reason::cancelled && !next.failure;
    if (!next.answer) {
      const bool is_shown = reading && words.is_special(next.id) && is_marker(reading->syntax, words.piece(next.id));
      add(next, is_shown ? decoder.push(words.piece(next.id)) : decoder.push(next.id));
    } else if (is_ended) {
      add(next, decoder.finish());
      if (reading) add(next, reading->parser.finish(next.answer->reason != stop_reason::stop_token));
      const std::string rest = filter.finish();
      next.text += rest;
      whole.text += rest;
    }
    if (next.answer) complete(*next.answer, next.failure != nullptr);
    return (!on_event || on_event(next)) && !filter.has_stopped();
  }

  void add(event& to, std::string_view text) {
    add(to, reading ? reading->parser.push(text) : reply_part{std::string(text)});
  }

  void add(event& to, const reply_part& part) {
    const std::string text = filter.push(part.text);
    const auto extend = [&](auto& each) {
      each.text += text;
      each.reasoning += part.reasoning;
      each.tool_calls.insert(each.tool_calls.end(), part.tool_calls.begin(), part.tool_calls.end());
    };
    extend(to);
    extend(whole);
  }

  void complete(generation& answer, bool has_failed) {
    answer.text = std::move(whole.text);
    answer.reasoning = std::move(whole.reasoning);
    answer.tool_calls = std::move(whole.tool_calls);
    if (has_failed || !filter.has_stopped()) return;
    answer.reason = stop_reason::stop_string;
    answer.stop_string = filter.found();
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

request with_text(request wanted, const tokenizer& words, bool continues, std::optional<reply_reading> reading) {
  generation_options& options = wanted.options;
  if (!options.ignores_end)
    options.stop_tokens.insert(options.stop_tokens.end(), words.stop_tokens().begin(), words.stop_tokens().end());
  // The rows that pad a model's vocabulary were never trained, and stand for no text.
  int& vocabulary = options.sampling.vocabulary;
  if (vocabulary == 0 || vocabulary > words.size()) vocabulary = words.size();
  wanted.on_event = text_adder{
      words, text_decoder(words, std::span(wanted.prompt).first(continues ? wanted.prompt.size() : 0)),
      stop_string_filter(std::exchange(options.stop_strings, {})), std::move(wanted.on_event), std::move(reading)};
  return wanted;
}

bool continues_answer(std::span<const message> messages, const chat_options& prompt) {
  return prompt.add_generation_prompt && is_begun_answer(messages.back());
}

request chat_request(const chat_format& format, std::span<const message> messages, const chat_options& prompt,
                     request wanted, const model_info& info) {
  wanted.prompt = format.encode(messages, prompt);
  if (!wanted.options.ignores_end) wanted.options.stop_tokens.push_back(format.end_of_turn());
  if (info.has_states()) wanted.boundaries = turn_boundaries(format, messages, prompt, wanted.prompt);
  const bool continues = continues_answer(messages, prompt);
  std::optional<reply_reading> reading;
  if (prompt.sorts_answer()) {
    const bool is_open = continues ? stops_in_reasoning(messages.back()) : format.opens_reasoning(wanted.prompt);
    reading = {format.syntax(), reply_parser(format.syntax(), prompt.tools, is_open)};
  }
  return with_text(std::move(wanted), format.tokenizer(), continues, std::move(reading));
}

}  // namespace tgraph::detail
