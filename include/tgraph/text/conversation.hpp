#pragma once

#include <tgraph/runtime/model.hpp>
#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/generator.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace tgraph {

struct conversation_options {
  std::string system{};  ///< The system prompt. Empty: the template's default, if it has one.
  std::string format{};  ///< One of `chat_format::names()`. Empty: recognised from the model's template.
  generation_options generation = generation_options();
};

/// A chat with a model. Each turn runs only the tokens that are not in the cache yet.
///
///     tgraph::conversation chat(model, tgraph::tokenizer(path));
///     chat.reply("Why is the sky blue?", [](std::string_view text) { std::cout << text << std::flush; });
class conversation {
 public:
  conversation(model& model, const tokenizer& tokenizer, const conversation_options& options = {});

  /// Adds the user's message and the model's answer to `messages()`. If it throws, as it does when the
  /// conversation has outgrown the context, it adds neither.
  generation reply(std::string_view text, const text_callback& on_text = {});

  /// The conversation so far. Edit it freely between replies, for instance to drop the oldest turns.
  std::vector<message>& messages() { return messages_; }
  const std::vector<message>& messages() const { return messages_; }

  const chat_format& format() const { return format_; }

 private:
  chat_format format_;
  generator generator_;
  std::vector<message> messages_;
};

}  // namespace tgraph
