#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <optional>
#include <ranges>
#include <sstream>
#include <vector>

#include "answering.hpp"
#include "chat_file.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "line_editor.hpp"
#include "loading.hpp"
#include "spelling.hpp"

namespace cli {
namespace {

/// While one lives, Ctrl-C is noted and does not end the program. A second Ctrl-C does.
class interruption {
 public:
  interruption() {
    struct sigaction action{};
    action.sa_handler = [](int) { has_come = true; };
    action.sa_flags = SA_RESTART | SA_RESETHAND;
    ::sigaction(SIGINT, &action, &earlier_);
  }
  interruption(const interruption&) = delete;
  interruption& operator=(const interruption&) = delete;
  ~interruption() {
    ::sigaction(SIGINT, &earlier_, nullptr);
    has_come = false;
  }

  static inline std::atomic<bool> has_come = false;

 private:
  struct sigaction earlier_{};
};

/// Without so many of the oldest questions and their answers.
std::vector<tgraph::message> without_turns(std::vector<tgraph::message> messages, int count) {
  const auto oldest = std::ranges::find(messages, tgraph::role::user, &tgraph::message::role);
  messages.erase(oldest, oldest + 2 * count);
  return messages;
}

/// If the prompt for `line` takes over `budget` tokens, forgets the oldest turns until the others fill half of their
/// room. Those must be read anew, so forgetting only as much as needed would do that at every turn.
/// Returns false, and forgets nothing, if even the line alone exceeds `context`.
bool make_room(tgraph::conversation& conversation, const std::string& line, std::size_t budget, std::size_t context) {
  const auto length_without = [&](int count) {
    std::vector<tgraph::message> messages = without_turns(conversation.messages(), count);
    messages.push_back({tgraph::role::user, line});
    return conversation.format().encode(messages, conversation.prompt_options()).size();
  };
  if (length_without(0) <= budget) return true;
  const int turns = static_cast<int>(conversation.messages().size() / 2);
  const std::size_t least = length_without(turns);
  if (least > context) return false;

  const auto counts = std::views::iota(0, turns);
  const auto is_too_few = [&](int count) { return length_without(count) > (least + budget) / 2; };
  const int forgotten = static_cast<int>(std::ranges::partition_point(counts, is_too_few) - counts.begin());
  if (forgotten > 0) note("The context is full: forgetting the oldest turns. A longer --context keeps more.\n");
  conversation.messages() = without_turns(conversation.messages(), forgotten);
  return true;
}

tgraph::generation answer_line(tgraph::conversation& conversation, const std::string& line, bool is_interactive,
                               answer_watch& watch) {
  std::optional<interruption> listener;
  if (is_interactive) listener.emplace();
  tgraph::generation answer = conversation.reply(line, [&watch](std::string_view text) {
    watch.show(text);
    return !interruption::has_come;
  });
  // A question that was stopped before any answer counts as taken back.
  if (answer.reason == tgraph::stop_reason::cancelled && answer.text.empty())
    conversation.messages().resize(conversation.messages().size() - 2);
  return answer;
}

/// False if the line is not a command. At a terminal, one that fails costs nothing but a remark.
bool obey(const std::string& line, std::vector<tgraph::message>& messages, const std::vector<tgraph::message>& opening,
          bool is_interactive) try {
  std::istringstream words(line);
  std::string command;
  std::string path;
  std::getline(words >> command >> std::ws, path);
  if (line == "/help") {
    note(
        "/save FILE and /load FILE keep the messages, /reset forgets them, and /exit ends the chat.\n"
        "A \\ before Enter, or Ctrl-J, starts another line. The arrows and Ctrl-R recall earlier ones.\n");
  } else if (line == "/reset") {
    messages = opening;
  } else if (command == "/save" || command == "/load") {
    tgraph::require(!path.empty(), command, " needs the name of a file");
    command == "/save" ? save_chat(messages, path) : void(messages = load_chat(path));
    note((command == "/save" ? "Saved " : "Loaded ") + counted(messages.size(), "message") + ".\n");
  } else {
    return false;
  }
  return true;
} catch (const std::runtime_error& error) {
  if (!is_interactive) throw;
  note(std::string(error.what()) + '\n');
  return true;
}

}  // namespace

void chat(const arguments& arguments) {
  const chat_opening opening = open_chat(arguments, tgraph::tokenizer(arguments.model), "Hello");
  tgraph::generation_options generation = generation_for(arguments);
  generation.keep_going = [] { return !interruption::has_come; };
  generation.sampling.mask = mask_for(arguments, opening.format.tokenizer(), &opening.format);
  answer_watch watch;
  watch.listen_to(generation);
  tgraph::model model = [&] {
    const tgraph::checkpoint file = open_file(arguments);
    return load_model(arguments, file, with_longest_context(arguments, file));
  }();
  tgraph::conversation conversation = start_chat(arguments, opening, model, generation);
  const int context = model.info().context;
  const int budget = context - std::min(generation.max_tokens, context / 4);

  const bool is_interactive = isatty(STDIN_FILENO) != 0;
  if (is_interactive)
    note("Running on " + placement(model.info()) +
         ". Ctrl-C stops an answer, Ctrl-D ends the chat, and /help lists the rest.\n");
  while (const std::optional<std::string> line = read_message()) {
    if (line == "/exit") break;
    if (line->empty() || obey(*line, conversation.messages(), opening.messages, is_interactive)) continue;
    if (!make_room(conversation, *line, budget, context)) {
      const std::string cause = "the message does not fit the context of " + std::to_string(context) +
                                " tokens; shorten it or raise --context";
      tgraph::require(is_interactive, tgraph::error_kind::context_full, cause);
      note("Not sent: " + cause + ".\n");
      continue;
    }
    const tgraph::generation answer = answer_line(conversation, *line, is_interactive, watch);
    watch.show("\n");
    explain_stop(answer, model.info());
    if (is_interactive) note("[" + watch.rates(answer) + "]\n");
  }
  if (is_interactive) note("\n");
}

}  // namespace cli
