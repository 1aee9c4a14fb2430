#pragma once

#include <tgraph/grammar/grammar.hpp>
#include <tgraph/text/engine.hpp>

#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// What the bindings share.
namespace bindings {

/// A request as they get it.
struct full_request {
  std::optional<std::string> text;  ///< One of these three.
  std::vector<tgraph::token> tokens;
  std::vector<tgraph::message> messages;
  tgraph::chat_options chat{.separates_reasoning = true};
  tgraph::generation_options options;

  std::string json_schema;  ///< At most one of these four.
  std::string regex;
  std::string gbnf;
  std::optional<tgraph::tool_choice> required_call;
};

/// A model with all that requests need. Its template and its grammars are compiled when they are first used.
class text_model {
 public:
  const tgraph::tokenizer tokenizer;
  tgraph::model model;
  tgraph::engine engine{model, tokenizer};

  /// `chat_template` is empty for the model's own.
  text_model(tgraph::tokenizer words, tgraph::model loaded, const std::string& chat_template)
      : tokenizer(std::move(words)), model(std::move(loaded)) {
    if (!chat_template.empty()) format_ = tgraph::chat_format::from_template(tokenizer, chat_template);
  }

  /// Any thread may call it. The result goes to `token_engine::submit`.
  tgraph::request prepare(full_request wanted) {
    const bool is_chat = !wanted.messages.empty();
    tgraph::require(count(wanted.text.has_value(), !wanted.tokens.empty(), is_chat) == 1,
                    "a request needs exactly one of a prompt, tokens and messages");
    tgraph::require(is_chat || wanted.chat.tools.empty(), "tools need messages");
    wanted.options.sampling.mask = mask_for(wanted);
    if (is_chat) return engine.prepare(format(), wanted.messages, std::move(wanted.options), wanted.chat);
    if (wanted.text) wanted.tokens = tokenizer.encode(*wanted.text);
    if (const auto start = tokenizer.start_token(); start && wanted.tokens.empty()) wanted.tokens = {*start};
    return engine.prepare({std::move(wanted.tokens), std::move(wanted.options)});
  }

 private:
  static int count(std::same_as<bool> auto... holds) { return (int{holds} + ...); }

  tgraph::chat_format format() {
    const std::scoped_lock lock(mutex_);
    return format_ ? *format_ : format_.emplace(tokenizer);
  }

  tgraph::grammar_compiler compiler(bool is_chat) {
    const std::optional<tgraph::chat_format> chat = is_chat ? std::optional(format()) : std::nullopt;
    const std::scoped_lock lock(mutex_);
    std::optional<tgraph::grammar_compiler>& own = compilers_[is_chat ? 1 : 0];
    return own ? *own : chat ? own.emplace(*chat) : own.emplace(tokenizer);
  }

  tgraph::mask_callback mask_for(const full_request& wanted) {
    const int constraints = count(!wanted.json_schema.empty(), !wanted.regex.empty(), !wanted.gbnf.empty(),
                                  wanted.required_call.has_value());
    if (constraints == 0) return {};
    tgraph::require(constraints == 1,
                    "a request can have only one of a schema, a regular expression, a grammar and a required call");
    const tgraph::grammar_compiler grammars = compiler(!wanted.messages.empty());
    if (wanted.required_call) return grammars.tool_calls(wanted.chat.tools, *wanted.required_call);
    if (!wanted.json_schema.empty())
      return wanted.chat.tools.empty() ? grammars.json_schema(wanted.json_schema)
                                       : grammars.tool_calls(wanted.chat.tools, {.or_schema = wanted.json_schema});
    return wanted.regex.empty() ? grammars.gbnf(wanted.gbnf) : grammars.regex(wanted.regex);
  }

  std::mutex mutex_;
  std::optional<tgraph::chat_format> format_;
  std::optional<tgraph::grammar_compiler> compilers_[2];
};

}  // namespace bindings
