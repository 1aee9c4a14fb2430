#include <tgraph/text/tokenizer.hpp>

#include <string>

#include "commands.hpp"
#include "files.hpp"

namespace cli {

void tokenize(const arguments& arguments) {
  const std::string text = read_text(arguments);
  std::string list;
  for (const tgraph::token id : tgraph::tokenizer(arguments.model).encode(text, {.add_start = false}))
    list.append(list.empty() ? "" : ",").append(std::to_string(id));
  print(list + '\n');
}

}  // namespace cli
