#include <tgraph/text/generator.hpp>

#include "text_requests.hpp"

#include <utility>

namespace tgraph {

generator::generator(model& model, tgraph::tokenizer tokenizer, generation_options options)
    : tokenizer_(std::move(tokenizer)),
      options_(std::move(options)),
      tokens_(model, detail::with_text({{}, options_}, tokenizer_, false).options) {}

generation generator::complete(std::string_view prompt, const text_callback& on_text) {
  return complete(detail::encode_prompt(tokenizer_, prompt), on_text);
}

generation generator::complete(std::span<const token> prompt, const text_callback& on_text) {
  return run(detail::with_text(request_for(prompt, options_, on_text), tokenizer_, true), true);
}

generation generator::complete(std::string_view prompt, const generation_options& options,
                               const text_callback& on_text) {
  return run(
      detail::with_text(request_for(detail::encode_prompt(tokenizer_, prompt), options, on_text), tokenizer_, true),
      false);
}

request generator::request_for(std::span<const token> prompt, const generation_options& options,
                               const text_callback& on_text) {
  return {.prompt = {prompt.begin(), prompt.end()}, .options = options, .on_event = [&on_text](const event& next) {
            return next.text.empty() || on_text(next.text);
          }};
}

}  // namespace tgraph
