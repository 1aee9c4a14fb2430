// The subcommand.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <sstream>

#include "commands.hpp"
#include "files.hpp"
#include "http_server.hpp"
#include "loading.hpp"
#include "service.hpp"
#include "spelling.hpp"
#include "subcommands/answering.hpp"

namespace cli {
namespace {

server::access_rules access_for(const server_arguments& given) {
  server::access_rules rules{given.host, given.keys, given.allowed_hosts, given.origins};
  if (given.key_file) {
    std::istringstream keys(read_file(*given.key_file));
    for (std::string key; keys >> key;) rules.keys.push_back(key);
    tgraph::require(rules.keys.size() > given.keys.size(), *given.key_file, ": the file has no key");
  }
  if (!rules.is_loopback() && rules.keys.empty())
    note("Warning: anyone who can reach " + rules.host + " can use this server. Give it an --api-key.\n");
  return rules;
}

server::served_model model_facts(const arguments& arguments) {
  const tgraph::tokenizer tokenizer(arguments.model);
  server::served_model facts{arguments.server.alias,    arguments.model,  tokenizer,         {},
                             generation_for(arguments), arguments.prompt, arguments.adapters};
  if (facts.name.empty()) facts.name = arguments.model_name;
  if (!tokenizer.chat_template().empty() || arguments.asks_for_chat)
    facts.format = open_chat(arguments, tokenizer, "Hello").format;
  if (!arguments.given_flags.contains("--seed")) facts.generation.sampling.seed = server::random_seed;
  return facts;
}

/// While one lives, the signals that ask to stop wait to be taken. Threads that start meanwhile inherit that.
class stop_signals {
 public:
  stop_signals() {
    sigemptyset(&signals_);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals_, signal);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }
  stop_signals(const stop_signals&) = delete;
  stop_signals& operator=(const stop_signals&) = delete;
  ~stop_signals() { unblock(); }

  void unblock() const { pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr); }

  bool has_come() const {
    const timespec now{};
    return sigtimedwait(&signals_, nullptr, &now) > 0;
  }

  void wait() const {
    int signal = 0;
    sigwait(&signals_, &signal);
  }

 private:
  sigset_t signals_{};
};

constexpr int most_embedded_at_once = 256;

struct stopped_while_loading {};

}  // namespace

void serve(const arguments& arguments) try {
  const stop_signals signals;
  std::optional<tgraph::model> model;
  std::exception_ptr failure;
  {
    std::optional<server::service> service;
    server::http_server http(access_for(arguments.server), arguments.server.port, arguments.server.has_page);
    server::served_model facts = model_facts(arguments);
    {
      const tgraph::checkpoint file = open_file(arguments);
      constexpr std::size_t longest_embedded = 8192;
      const int texts = arguments.server.sequences != 0 ? arguments.server.sequences : most_embedded_at_once;
      tgraph::options options = gives_embeddings(arguments, file)
                                    ? for_embeddings(arguments, file, longest_embedded, texts)
                                    : with_room_for_many(arguments, file);
      options.progress = [&](std::size_t /*done*/, std::size_t /*total*/) {
        if (signals.has_come()) throw stopped_while_loading();
      };
      model = load_model(arguments, file, options);
    }
    http.serve(service.emplace(std::move(facts), *model, [&](const std::exception_ptr& cause) {
      failure = cause;
      ::kill(::getpid(), SIGTERM);
    }));

    const tgraph::model_info& info = model->info();
    const std::string& host = arguments.server.host;
    note("Serving " + service->model.name + " at http://" +
         (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' + std::to_string(http.port()) + " (" +
         placement(info) + "): " + counted(info.sequences, "request") + " at once, of up to " +
         counted(info.context, "token") + ", with a KV cache of " + std::to_string(info.cache_tokens) + ".\n");
    signals.wait();
    signals.unblock();  // A second signal ends the program at once.
  }
  if (failure) std::rethrow_exception(failure);
} catch (const stopped_while_loading&) {
  note("Stopped while loading.\n");
}

}  // namespace cli
