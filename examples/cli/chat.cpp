#include <tgraph/text/conversation.hpp>
#include <tgraph/text/tokenizer.hpp>

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "loading.hpp"

namespace cli {
namespace {

/// Forgets the oldest turns until the prompt for `line` takes at most `budget` tokens, or none is left.
/// Returns false, and forgets nothing, if even the line alone exceeds `context`.
bool make_room(tgraph::conversation& conversation, const std::string& line, std::size_t budget, std::size_t context) {
  std::vector<tgraph::message> messages = conversation.messages();
  messages.push_back({tgraph::role::user, line});
  const std::size_t oldest = messages.front().role == tgraph::role::system ? 1 : 0;
  std::size_t length = 0;
  while ((length = conversation.format().encode(messages).size()) > budget && messages.size() > oldest + 2)
    messages.erase(messages.begin() + oldest, messages.begin() + oldest + 2);
  if (length > context) return false;

  messages.pop_back();
  if (messages.size() < conversation.messages().size()) note("The context is full: forgetting the oldest turns.\n");
  conversation.messages() = std::move(messages);
  return true;
}

}  // namespace

void chat(const arguments& arguments) {
  const tgraph::tokenizer tokenizer(arguments.model);
  const tgraph::chat_format format(tokenizer, arguments.chat_format);  // An unknown template fails before the load.
  tgraph::model model = load_model(open_file(arguments), arguments.options);
  tgraph::conversation conversation(
      model, tokenizer,
      {.system = arguments.system, .format = std::string(format.name()), .generation = arguments.generation});
  const int context = model.info().context;
  const int budget = context - std::min(arguments.generation.max_tokens, context / 4);

  const bool is_interactive = isatty(STDIN_FILENO) != 0;
  if (is_interactive) note("Running on " + placement(model.info()) + ". Ctrl-D ends the chat.\n");
  while (true) {
    if (is_interactive) note("> ");
    const std::optional<std::string> line = read_line();
    if (!line) break;
    if (line->empty()) continue;
    if (!make_room(conversation, *line, budget, context)) {
      const std::string cause = "the message does not fit the context of " + std::to_string(context) +
                                " tokens; shorten it or raise --context";
      tgraph::require(is_interactive, cause);
      note("Not sent: " + cause + ".\n");
      continue;
    }
    const tgraph::stop_reason reason = conversation.reply(*line, print).reason;
    print("\n");
    if (reason == tgraph::stop_reason::context_full) note("The answer stops here because the context is full.\n");
  }
  if (is_interactive) note("\n");
}

}  // namespace cli
