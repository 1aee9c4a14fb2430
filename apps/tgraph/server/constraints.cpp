#include "constraints.hpp"

#include <chrono>
#include <future>
#include <mutex>
#include <semaphore>
#include <thread>

namespace cli::server {

/// XGrammar cannot be interrupted. So a slow grammar is left to its thread, and only a few threads may be at work.
class constraints::compilers {
 public:
  static constexpr std::chrono::seconds patience{10};

  std::counting_semaphore<> free_threads{4};

  explicit compilers(const served_model& model) : tokenizer_(model.tokenizer), format_(model.format) {}

  /// It takes a tenth of a second to make, so a server that never needs it does not.
  tgraph::grammar_compiler get(bool is_chat) {
    const std::scoped_lock lock(mutex_);
    std::optional<tgraph::grammar_compiler>& own = made_[is_chat ? 1 : 0];
    if (!own) own = is_chat && format_ ? tgraph::grammar_compiler(*format_) : tgraph::grammar_compiler(tokenizer_);
    return *own;
  }

 private:
  tgraph::tokenizer tokenizer_;
  std::optional<tgraph::chat_format> format_;
  std::mutex mutex_;
  std::optional<tgraph::grammar_compiler> made_[2];
};

constraints::constraints(const served_model& model) : compilers_(std::make_shared<compilers>(model)) {}

tgraph::mask_callback constraints::mask_for(const job& wanted) const {
  if (wanted.schema.empty() && wanted.gbnf.empty() && !wanted.requires_call) return {};
  const bool has_calls = wanted.requires_call || !wanted.chat.tools.empty();
  if (!wanted.gbnf.empty() && (has_calls || !wanted.schema.empty()))
    throw api_error(400, "a grammar cannot be combined with a schema or with tools", "grammar");
  tgraph::tool_choice choice = wanted.tool_choice;
  if (!wanted.requires_call) choice.or_schema = wanted.schema;

  std::packaged_task compile([all = compilers_, is_chat = !wanted.messages.empty(), has_calls, choice,
                              tools = wanted.chat.tools, schema = wanted.schema, gbnf = wanted.gbnf] {
    const tgraph::grammar_compiler compiler = all->get(is_chat);
    return has_calls      ? compiler.tool_calls(tools, choice)
           : gbnf.empty() ? compiler.json_schema(schema)
                          : compiler.gbnf(gbnf);
  });
  std::future<tgraph::mask_callback> mask = compile.get_future();
  if (!compilers_->free_threads.try_acquire_for(compilers::patience))
    throw api_error(429, "the server is busy compiling other grammars; try again shortly");
  std::thread([all = compilers_, compile = std::move(compile)]() mutable {
    compile();
    all->free_threads.release();
  }).detach();
  if (mask.wait_for(compilers::patience) != std::future_status::ready)
    throw api_error(400, "the grammar or schema takes over 10 s to compile; simplify it");
  return mask.get();
}

}  // namespace cli::server
