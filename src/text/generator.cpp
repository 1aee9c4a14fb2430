#include <tgraph/text/generator.hpp>

#include <tgraph/error.hpp>
#include <tgraph/text/text_decoder.hpp>

#include <algorithm>
#include <cstddef>
#include <utility>

namespace tgraph {

generator::generator(model& model, tgraph::tokenizer tokenizer, generation_options options)
    : tokenizer_(std::move(tokenizer)),
      options_(std::move(options)),
      sampler_(options_.sampling),
      sequence_(model.start()),
      context_(model.info().context) {
  require(options_.max_tokens >= 0, "max_tokens must be 0 or more, but is ", options_.max_tokens);
  const std::span<const token> own = tokenizer_.stop_tokens();
  options_.stop_tokens.insert(options_.stop_tokens.end(), own.begin(), own.end());
}

generation generator::complete(std::string_view prompt, const text_callback& on_text) {
  std::vector<token> tokens = tokenizer_.encode(prompt);
  // A model predicts only from a token, so an empty prompt takes the start token even if others do not.
  if (tokens.empty() && tokenizer_.start_token()) tokens.push_back(*tokenizer_.start_token());
  return complete(tokens, on_text);
}

generation generator::complete(std::span<const token> prompt, const text_callback& on_text) {
  return run(prompt, prompt, on_text);
}

generation generator::run(std::span<const token> prompt, std::span<const token> continued,
                          const text_callback& on_text) {
  require(!prompt.empty(), "the prompt is empty");
  require(prompt.size() <= static_cast<std::size_t>(context_), "the prompt's ", prompt.size(),
          " tokens do not fit the context of ", context_, "; shorten the prompt or open a longer context");

  // The last token always runs, because its logits are needed.
  const auto reusable = prompt.first(prompt.size() - 1);
  generation result;
  result.prompt_tokens = static_cast<int>(prompt.size());
  result.cached_tokens = static_cast<int>(std::ranges::mismatch(reusable, sequence_.tokens()).in1 - reusable.begin());
  sequence_.truncate(result.cached_tokens);

  const auto deliver = [&](std::string_view text) {
    result.text += text;
    return text.empty() || on_text(text);
  };
  text_decoder decoder(tokenizer_, continued);
  std::span<const token> input = prompt.subspan(result.cached_tokens);
  for (;;) {
    if (std::cmp_equal(result.tokens.size(), options_.max_tokens)) {
      result.reason = stop_reason::token_limit;
      break;
    }
    if (std::cmp_equal(prompt.size() + result.tokens.size(), context_)) {
      result.reason = stop_reason::context_full;
      break;
    }
    // The rows that pad a model's vocabulary were never trained, and stand for no text.
    const std::span<const float> logits = sequence_.feed(input);
    const token next = sampler_.pick(logits.first(std::min<std::size_t>(logits.size(), tokenizer_.size())));
    if (std::ranges::find(options_.stop_tokens, next) != options_.stop_tokens.end()) break;

    result.tokens.push_back(next);
    input = std::span(result.tokens).last(1);
    if (!deliver(decoder.push(next))) {
      result.reason = stop_reason::cancelled;
      return result;
    }
  }
  deliver(decoder.finish());
  return result;
}

}  // namespace tgraph
