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
  std::string format{};  ///< One of `chat_format::names()`. Empty: the model's own template.
  generation_options generation = generation_options();
  chat_options prompt = chat_options();
};

/// A chat with a model. Each turn runs only the tokens that are not in the cache yet.
///
///     tgraph::conversation chat(model, tgraph::tokenizer(path));
///     chat.reply("Why is the sky blue?", [](std::string_view text) { std::cout << text << std::flush; });
class conversation {
 public:
  conversation(model& model, const tokenizer& tokenizer, const conversation_options& options = {});

  /// Starts without messages, in a format that is already made.
  conversation(model& model, chat_format format, const generation_options& generation = {}, chat_options prompt = {});

  /// Adds the user's message and the model's answer to `messages()`. If it throws, as it does when the
  /// conversation has outgrown the context, it adds neither.
  generation reply(std::string_view text, const text_callback& on_text = {});

  /// Answers `messages()` as they stand, as after a tool's result. If the last is an answer that you have begun, or
  /// that was cut short, the model goes on with it.
  generation respond(const text_callback& on_text = {});

  /// Both with other settings for this answer, whose random numbers start at their seed.
  generation reply(std::string_view text, const generation_options& options, const text_callback& on_text);
  generation respond(const generation_options& options, const text_callback& on_text);

  /// The conversation so far. Edit it freely between replies, for instance to drop the oldest turns.
  std::vector<message>& messages() { return messages_; }
  const std::vector<message>& messages() const { return messages_; }

  const chat_format& format() const { return format_; }

  /// The tools and the template's arguments. Edit these freely too.
  chat_options& prompt_options() { return prompt_; }

 private:
  std::vector<message> followed_by(std::string_view text) const;
  generation answer(std::vector<message> history, const generation_options* options, const text_callback& on_text);

  chat_format format_;
  chat_options prompt_;
  generator generator_;
  std::vector<message> messages_;
};

}  // namespace tgraph
