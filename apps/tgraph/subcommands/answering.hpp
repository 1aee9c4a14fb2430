#pragma once

#include <tgraph/text/conversation.hpp>

#include <optional>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "files.hpp"
#include "progress_bar.hpp"
#include "stopwatch.hpp"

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

/// Empty without a flag for one. `format` is null for a raw text.
tgraph::mask_callback mask_for(const arguments& arguments, const tgraph::tokenizer& tokenizer,
                               const tgraph::chat_format* format);

/// Shows a bar while a long prompt is read, and times the answer from its first token on.
class answer_watch {
 public:
  /// The options must not be used once this is gone.
  void listen_to(tgraph::generation_options& options) {
    options.progress = [this](std::size_t done, std::size_t total) {
      if (!bar_) {
        bar_.emplace("Reading");
        prompt_time_ = {};
        answer_time_.reset();
      }
      (*bar_)(done, total);
    };
  }

  void show(std::string_view text) {
    bar_.reset();
    if (!answer_time_) {
      prompt_seconds_ = prompt_time_.seconds();
      answer_time_.emplace();
    }
    print(text);
  }

  /// Such as "37 tokens read at 512.3 tokens/s, and 8 written at 40.1 tokens/s".
  std::string rates(const tgraph::generation& answer) const;

 private:
  std::optional<progress_bar> bar_;
  stopwatch prompt_time_;
  std::optional<stopwatch> answer_time_;
  double prompt_seconds_ = 0;
};

/// Says why an answer ended, if that is not plain to see.
void explain_stop(const tgraph::generation& answer, const tgraph::model_info& model);

}  // namespace cli
