#include <tgraph/text/generator.hpp>

#include <tgraph/text/text_decoder.hpp>

#include <utility>
#include <vector>

namespace tgraph {
namespace {

generation_options within(const tokenizer& tokenizer, generation_options options) {
  const std::span<const token> own = tokenizer.stop_tokens();
  options.stop_tokens.insert(options.stop_tokens.end(), own.begin(), own.end());
  // The rows that pad a model's vocabulary were never trained, and stand for no text.
  int& vocabulary = options.sampling.vocabulary;
  if (vocabulary == 0 || vocabulary > tokenizer.size()) vocabulary = tokenizer.size();
  return options;
}

}  // namespace

generator::generator(model& model, tgraph::tokenizer tokenizer, generation_options options)
    : tokenizer_(std::move(tokenizer)), tokens_(model, within(tokenizer_, std::move(options))) {}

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
  std::string whole;
  const auto deliver = [&](std::string_view text) {
    whole += text;
    return text.empty() || on_text(text);
  };
  text_decoder decoder(tokenizer_, continued);
  generation result = tokens_.complete(prompt, [&](token id) { return deliver(decoder.push(id)); });
  if (result.reason != stop_reason::cancelled) deliver(decoder.finish());
  result.text = std::move(whole);
  return result;
}

}  // namespace tgraph
