#include <tgraph/text/chat_format.hpp>
#include <tgraph/text/generator.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <limits>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "spelling.hpp"
#include "stopwatch.hpp"

namespace cli {
namespace {

/// Room for an answer whose length was not given.
constexpr int usual_answer = 4096;

std::vector<tgraph::message> one_turn(const std::string& system, const std::string& text) {
  if (system.empty()) return {{tgraph::role::user, text}};
  return {{tgraph::role::system, system}, {tgraph::role::user, text}};
}

/// A model tuned for chat often takes a bare question for a finished turn, and ends its text at once.
bool is_chat(const arguments& arguments, const tgraph::tokenizer& tokenizer) {
  return !arguments.raw &&
         (!tokenizer.chat_template().empty() || !arguments.chat_format.empty() || !arguments.system.empty());
}

tgraph::chat_format format_for(const arguments& arguments, const tgraph::tokenizer& tokenizer) try {
  return tgraph::chat_format(tokenizer, arguments.chat_format);
} catch (const tgraph::error& error) {
  tgraph::fail(error.what(), "\nName a format with --chat-format, or continue the text as it is with --raw.");
}

std::string acceptance(const tgraph::generation& answer) {
  const std::string counts = std::to_string(answer.accepted_tokens) + " of " + counted(answer.drafted_tokens, "draft");
  if (answer.drafted_tokens == 0) return counts + " accepted\n";
  return counts + " accepted (" + fixed(100.0 * answer.accepted_tokens / answer.drafted_tokens, 1) + "%)\n";
}

}  // namespace

void run(const arguments& arguments) {
  const std::string text = read_text(arguments);
  const tgraph::tokenizer tokenizer(arguments.model);
  tgraph::generation_options options = arguments.generation;
  std::vector<tgraph::token> prompt;
  if (is_chat(arguments, tokenizer)) {
    const tgraph::chat_format format = format_for(arguments, tokenizer);
    prompt = format.encode(one_turn(arguments.system, text));
    options.stop_tokens.push_back(format.end_of_turn());
  } else {
    prompt = tokenizer.encode(text);
  }
  tgraph::require(!prompt.empty(), "the prompt is empty, and the model has no start token to begin from");

  const bool is_limited = options.max_tokens != std::numeric_limits<int>::max();
  tgraph::model model = load_to_fit(arguments, prompt.size(), is_limited ? options.max_tokens : usual_answer);
  tgraph::generator generator(model, tokenizer, options);

  const stopwatch timer;
  const tgraph::generation answer = generator.complete(prompt, print);
  const double seconds = timer.seconds();
  print("\n");
  if (answer.reason == tgraph::stop_reason::context_full)
    note("The answer stops here because the context of " + counted(model.info().context, "token") + " is full.\n");
  if (answer.reason == tgraph::stop_reason::stop_token && answer.tokens.empty())
    note("The model added nothing: its first token ended the text.\n");
  note(counted(prompt.size(), "token") + " read and " + std::to_string(answer.tokens.size()) + " written in " +
       fixed(seconds, 2) + " s (" + placement(model.info()) + ")\n");
  if (model.info().draft != tgraph::draft::none) note(acceptance(answer));
}

}  // namespace cli
