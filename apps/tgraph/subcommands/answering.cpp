#include "answering.hpp"

#include <tgraph/grammar/grammar.hpp>
#include <tgraph/text/model_sampling.hpp>

#include <utility>

#include "files.hpp"
#include "spelling.hpp"

namespace cli {
namespace {

/// A flag that a template passes over would otherwise look as if it had worked.
void note_ignored_flags(const arguments& arguments, const tgraph::chat_format& format,
                        std::vector<tgraph::message> messages) {
  const std::string prompt = format.render(messages, arguments.prompt);
  const auto is_same_with = [&](const tgraph::chat_options& options) {
    try {
      return format.render(messages, options) == prompt;
    } catch (const tgraph::error&) {
      return false;
    }
  };
  if (arguments.prompt.thinking) {
    tgraph::chat_options opposite = arguments.prompt;
    opposite.thinking = !*opposite.thinking;
    if (is_same_with(opposite)) note("--reasoning does nothing here: the chat template has no such switch.\n");
  }
  if (arguments.system && !arguments.system->empty()) {
    messages.front().text += " More.";
    if (is_same_with(arguments.prompt)) note("--system does nothing here: the chat template leaves it out.\n");
  }
}

}  // namespace

chat_opening open_chat(const arguments& arguments, const tgraph::tokenizer& tokenizer,
                       const std::string& first_text) try {
  tgraph::chat_format format = arguments.chat_template_file
                                   ? tgraph::chat_format::from_file(tokenizer, *arguments.chat_template_file)
                                   : tgraph::chat_format(tokenizer, arguments.chat_format);
  std::vector<tgraph::message> messages;
  if (arguments.system) messages.push_back({tgraph::role::system, *arguments.system});
  messages.push_back({tgraph::role::user, first_text});
  const std::size_t prompt_tokens = format.encode(messages, arguments.prompt).size();
  note_ignored_flags(arguments, format, messages);
  messages.pop_back();
  return {std::move(format), std::move(messages), prompt_tokens};
} catch (const tgraph::error& error) {
  tgraph::fail(error.kind(), error.what(),
               "\nGive a template with --chat-template-file, name one such as chatml with --chat-format, or continue "
               "the text as it is with \"run --raw\".");
}

tgraph::conversation start_chat(const arguments& arguments, const chat_opening& opening, tgraph::model& model,
                                const tgraph::generation_options& generation) {
  tgraph::conversation conversation(model, opening.format, generation, arguments.prompt);
  conversation.messages() = opening.messages;
  return conversation;
}

tgraph::generation_options generation_for(const arguments& arguments) {
  const tgraph::model_sampling own = tgraph::read_model_sampling(arguments.model);
  if (!own.unsupported.empty())
    note("The model asks for " + joined(own.unsupported, " and ") + ", which tgraph does not apply.\n");

  tgraph::generation_options generation = arguments.generation;
  if (!own.options) return generation;
  const auto adopt = [&](const char* flag, auto setting) {
    if (!arguments.given_flags.contains(flag)) generation.sampling.*setting = (*own.options).*setting;
  };
  adopt("--temp", &tgraph::sampling_options::temperature);
  adopt("--top-k", &tgraph::sampling_options::top_k);
  adopt("--top-p", &tgraph::sampling_options::top_p);
  adopt("--min-p", &tgraph::sampling_options::min_p);
  adopt("--repeat-penalty", &tgraph::sampling_options::repetition_penalty);
  adopt("--presence-penalty", &tgraph::sampling_options::presence_penalty);
  adopt("--frequency-penalty", &tgraph::sampling_options::frequency_penalty);
  adopt("--repeat-last-n", &tgraph::sampling_options::penalty_window);
  return generation;
}

tgraph::mask_callback mask_for([[maybe_unused]] const arguments& arguments,
                               [[maybe_unused]] const tgraph::tokenizer& tokenizer,
                               [[maybe_unused]] const tgraph::chat_format* format) {
#ifdef TGRAPH_WITH_GRAMMAR
  if (arguments.constraint == constraint_kind::none) return {};
  const std::string source = arguments.grammar_file ? read_file(*arguments.grammar_file) : arguments.grammar;
  const auto compiler = format != nullptr ? tgraph::grammar_compiler(*format) : tgraph::grammar_compiler(tokenizer);
  return arguments.constraint == constraint_kind::json_schema ? compiler.json_schema(source)
         : arguments.constraint == constraint_kind::regex     ? compiler.regex(source)
                                                              : compiler.gbnf(source);
#else
  return {};
#endif
}

std::string answer_watch::rates(const tgraph::generation& answer) const {
  const auto rate = [](double tokens, double seconds) {
    return tokens > 0 ? " at " + fixed(tokens / seconds, 1) + " tokens/s" : "";
  };
  const int read = answer.prompt_tokens - answer.cached_tokens;
  const auto steps =
      std::ssize(answer.tokens) - (answer.reason == tgraph::stop_reason::stop_token ? 0 : 1);  // The prompt's gave one.
  return counted(read, "token") + " read" + rate(read, prompt_seconds_) + ", and " +
         std::to_string(answer.tokens.size()) + " written" +
         rate(static_cast<double>(steps), answer_time_ ? answer_time_->seconds() : 0);
}

void explain_stop(const tgraph::generation& answer, const tgraph::model_info& model) {
  if (answer.reason == tgraph::stop_reason::context_full)
    note("The answer stops here because the context of " + counted(model.context, "token") +
         " is full; --context sets its size.\n");
  if (answer.reason == tgraph::stop_reason::stop_token && answer.tokens.empty())
    note("The model added nothing: its first token ended the text.\n");
}

}  // namespace cli
