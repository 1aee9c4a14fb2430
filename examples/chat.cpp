// A chat on standard input and output:  chat MODEL
#include <tgraph/io/open.hpp>
#include <tgraph/models/stock.hpp>
#include <tgraph/text/conversation.hpp>

#include <iostream>
#include <string>

int main(int count, char** arguments) try {
  tgraph::require(count == 2, "usage: chat MODEL");
  tgraph::model model = tgraph::load(tgraph::open_checkpoint(arguments[1]));
  tgraph::conversation chat(model, tgraph::tokenizer(arguments[1]));
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush)
    chat.reply(line, [](std::string_view text) { std::cout << text << std::flush; });
} catch (const tgraph::error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
