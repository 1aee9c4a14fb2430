#pragma once

#include <tgraph/text/conversation.hpp>

#include <string>
#include <vector>

#include "arguments.hpp"

// What `run` and `chat` share.
namespace cli {

/// A chat before the model is loaded.
struct chat_opening {
  tgraph::chat_format format;
  std::vector<tgraph::message> messages;  ///< The system prompt, if one was given.
  std::size_t prompt_tokens;              ///< With `first_text` as the user's message.
};

/// Takes the template that the flags name, or the model's. It is tried on `first_text`, to fail before the load.
chat_opening open_chat(const arguments& arguments, const tgraph::tokenizer& tokenizer, const std::string& first_text);

tgraph::conversation start_chat(const arguments& arguments, const chat_opening& opening, tgraph::model& model,
                                const tgraph::generation_options& generation);

/// Each setting for sampling comes from its flag, or else from the model, or else is the usual one.
tgraph::generation_options generation_for(const arguments& arguments);

/// Says why an answer ended, if that is not plain to see.
void explain_stop(const tgraph::generation& answer, const tgraph::model_info& model);

}  // namespace cli
