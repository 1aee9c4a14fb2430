// Answers many questions at once:  serve MODEL QUESTION...
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/engine.hpp>

#include <iostream>

int main(int count, char** arguments) try {
  tgraph::require(count > 2, "usage: serve MODEL QUESTION...");
  tgraph::model model = tgraph::load(tgraph::open_checkpoint(arguments[1]), {.sequences = 4});
  const tgraph::chat_format format{tgraph::tokenizer(arguments[1])};
  tgraph::engine engine(model, format.tokenizer());

  for (int i = 2; i < count; ++i) engine.submit(format, {{{tgraph::role::user, arguments[i]}}}, {.max_tokens = 100});
  while (engine.wait())
    for (const tgraph::event& next : engine.poll()) {
      if (next.failure) std::rethrow_exception(next.failure);
      if (next.answer) std::cout << "> " << arguments[2 + next.request] << '\n' << next.answer->text << "\n\n";
    }
} catch (const tgraph::error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
