#include <tgraph/text/generator.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <concepts>
#include <vector>

#include "answering.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "spelling.hpp"
#include "stopwatch.hpp"

namespace cli {
namespace {

/// A model tuned for chat often takes a bare question for a finished turn, and ends its text at once.
bool is_chat(const arguments& arguments, const tgraph::tokenizer& tokenizer) {
  return !arguments.raw && (!tokenizer.chat_template().empty() || arguments.asks_for_chat);
}

tgraph::model load_for_answer(const arguments& arguments, std::size_t prompt_tokens) {
  tgraph::require(prompt_tokens > 0, "the prompt is empty, and the model has no start token to begin from");
  return load_to_fit(arguments, prompt_tokens, arguments.generation.max_tokens);
}

std::string acceptance(const tgraph::generation& answer) {
  const std::string counts = std::to_string(answer.accepted_tokens) + " of " + counted(answer.drafted_tokens, "draft");
  if (answer.drafted_tokens == 0) return counts + " accepted\n";
  return counts + " accepted (" + fixed(100.0 * answer.accepted_tokens / answer.drafted_tokens, 1) + "%)\n";
}

void report_on(const tgraph::model_info& model, std::invocable auto generate) {
  const stopwatch timer;
  const tgraph::generation answer = generate();
  const double seconds = timer.seconds();
  print("\n");
  explain_stop(answer, model);
  note(counted(answer.prompt_tokens, "token") + " read and " + std::to_string(answer.tokens.size()) + " written in " +
       fixed(seconds, 2) + " s (" + placement(model) + ")\n");
  if (model.draft != tgraph::draft::none) note(acceptance(answer));
}

}  // namespace

void run(const arguments& arguments) {
  const std::string text = read_text(arguments);
  const tgraph::tokenizer tokenizer(arguments.model);
  const tgraph::generation_options generation = generation_for(arguments);
  if (is_chat(arguments, tokenizer)) {
    const chat_opening opening = open_chat(arguments, tokenizer, text);
    tgraph::model model = load_for_answer(arguments, opening.prompt_tokens);
    tgraph::conversation conversation = start_chat(arguments, opening, model, generation);
    report_on(model.info(), [&] { return conversation.reply(text, print); });
  } else {
    const std::vector<tgraph::token> prompt = tokenizer.encode(text, {.parse_special = arguments.special});
    tgraph::model model = load_for_answer(arguments, prompt.size());
    tgraph::generator generator(model, tokenizer, generation);
    report_on(model.info(), [&] { return generator.complete(prompt, print); });
  }
}

}  // namespace cli
