// Answers many questions at once:  serve MODEL QUESTION...
// A question joins as soon as a place is free, and its prompt shares a step with the others' next tokens.
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/chat_format.hpp>

#include <iostream>
#include <vector>

struct conversation {
  const char* question;
  tgraph::sequence sequence;
  std::vector<tgraph::token> pending;  // The prompt, and later the last token of the answer.
  std::vector<tgraph::token> answer{};
};

int main(int count, char** arguments) try {
  constexpr std::size_t places = 4;
  constexpr std::size_t longest_answer = 100;
  tgraph::require(count > 2, "usage: serve MODEL QUESTION...");
  tgraph::model model = tgraph::load(tgraph::open_checkpoint(arguments[1]), {.sequences = places});
  const tgraph::tokenizer tokenizer(arguments[1]);
  const tgraph::chat_format format(tokenizer);
  tgraph::sampler sampler({.temperature = 0});

  std::vector<conversation> active;
  for (int next = 2; next < count || !active.empty();) {
    for (; next < count && active.size() < places; ++next) {
      const tgraph::message question{tgraph::role::user, arguments[next]};
      active.push_back({arguments[next], model.start(), format.encode({&question, 1})});
    }

    std::vector<tgraph::input> inputs;
    inputs.reserve(active.size());
    for (conversation& each : active)
      inputs.push_back({.target = &each.sequence, .tokens = each.pending, .sampler = &sampler});
    model.sample(inputs, [&](int which, int /*index*/, tgraph::token picked) {
      active[which].answer.push_back(picked);
      return true;
    });

    for (conversation& each : active) each.pending = {each.answer.back()};
    std::erase_if(active, [&](const conversation& each) {
      if (each.answer.back() != format.end_of_turn() && each.answer.size() < longest_answer) return false;
      std::cout << "> " << each.question << '\n' << tokenizer.decode(each.answer) << "\n\n";
      return true;
    });
  }
} catch (const tgraph::error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
