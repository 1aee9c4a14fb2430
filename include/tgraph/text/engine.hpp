#pragma once

#include <tgraph/runtime/token_engine.hpp>
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <span>
#include <string_view>

namespace tgraph {

/// A `token_engine` whose events have text, and whose requests may have stop strings.
///
///     tgraph::engine engine(model, tgraph::tokenizer(path));
///     engine.submit("The sky is blue because", {.max_tokens = 50});
///     while (engine.wait())
///       for (const tgraph::event& next : engine.poll()) std::cout << next.text;
class engine : public token_engine {
 public:
  engine(model& loaded, tgraph::tokenizer tokenizer);

  /// Its text goes on from that of the prompt.
  request_id submit(request wanted);

  /// Adds the start token if the model expects one. Spellings of special tokens stay text.
  request_id submit(std::string_view prompt, generation_options options = {});

  /// Answers a chat, as `conversation::respond` does.
  request_id submit(const chat_format& format, std::span<const message> messages, generation_options options = {},
                    const chat_options& prompt = {});

  /// The requests that the above submit, for a caller that wants to see their prompts or to submit them several times.
  /// They have their text already, so they go to `token_engine::submit`.
  request prepare(request wanted) const;
  request prepare(const chat_format& format, std::span<const message> messages, generation_options options = {},
                  const chat_options& prompt = {}) const;

 private:
  tgraph::tokenizer tokenizer_;
  const model_info& info_;
};

}  // namespace tgraph
