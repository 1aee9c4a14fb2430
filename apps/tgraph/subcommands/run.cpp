#include <tgraph/text/generator.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <vector>

#include "answering.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"
#include "spelling.hpp"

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

void report_on(const tgraph::generation& answer, const tgraph::model_info& model, answer_watch& watch) {
  watch.show("\n");
  explain_stop(answer, model);
  if (model.draft != tgraph::draft::none) note(acceptance(answer));
  note(watch.rates(answer) + " (" + placement(model) + ")\n");
}

}  // namespace

void run(const arguments& arguments) {
  const std::string text = read_text(arguments);
  const tgraph::tokenizer tokenizer(arguments.model);
  tgraph::generation_options generation = generation_for(arguments);
  answer_watch watch;
  watch.listen_to(generation);
  const auto show = [&watch](std::string_view more) { watch.show(more); };
  if (is_chat(arguments, tokenizer)) {
    const chat_opening opening = open_chat(arguments, tokenizer, text);
    generation.sampling.mask = mask_for(arguments, tokenizer, &opening.format);
    tgraph::model model = load_for_answer(arguments, opening.prompt_tokens);
    report_on(start_chat(arguments, opening, model, generation).reply(text, show), model.info(), watch);
  } else {
    const std::vector<tgraph::token> prompt = tokenizer.encode(text, {.parse_special = arguments.special});
    generation.sampling.mask = mask_for(arguments, tokenizer, nullptr);
    tgraph::model model = load_for_answer(arguments, prompt.size());
    report_on(tgraph::generator(model, tokenizer, generation).complete(prompt, show), model.info(), watch);
  }
}

}  // namespace cli
